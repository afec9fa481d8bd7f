from pathlib import Path
from runpy import run_path

from setuptools import find_packages, setup


def requirements(name: str) -> list[str]:
    path = Path(__file__).with_name("requirements") / f"{name}.txt"
    lines = path.read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


setup(
    name="sar-aircraft",
    version=run_path("projects/sar_aircraft/version.py")["__version__"],
    description="Find aircraft in synthetic aperture radar images and name their type",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="GPL-3.0-only",
    python_requires=">=3.14",
    # The configs go into the wheel, so that an installed copy can train and inherit from them.
    packages=[*find_packages("projects"), "sar_aircraft.configs"],
    package_dir={"": "projects", "sar_aircraft.configs": "configs"},
    package_data={
        "sar_aircraft": ["py.typed"],
        "sar_aircraft.configs": ["**/*.py", "**/*.yml"],
        "sar_aircraft.shipped": ["*.pth", "*.onnx", "*.md"],
        "sar_aircraft.results.writers": ["**/*.html", "**/*.js", "**/*.css"],
    },
    include_package_data=False,
    install_requires=requirements("detect") + requirements("train"),
    extras_require={"dev": requirements("tests"), "ray": ["ray>=2.50"]},
    entry_points={"console_scripts": ["sar-aircraft = sar_aircraft.cli:main"]},
)
