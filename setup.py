from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="sar-aircraft",
    version="0.1.0",
    description="Find aircraft in synthetic aperture radar images and name their type",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="GPL-3.0-only",
    python_requires=">=3.11",
    # The configs go into the wheel, so that an installed copy can train and inherit from them.
    packages=[*find_packages("projects"), "sar_aircraft.configs"],
    package_dir={"": "projects", "sar_aircraft.configs": "configs"},
    package_data={
        "sar_aircraft": ["py.typed"],
        "sar_aircraft.configs": ["**/*.py"],
        "sar_aircraft.shipped": ["*.pth", "*.md"],
    },
    include_package_data=False,
    install_requires=[
        "filelock>=3.13",
        "matplotlib>=3.8",
        # mmyolo 0.6.0 wants mmcv below 2.1, and only the lite build has a wheel.
        "mmcv-lite==2.0.1",
        "mmdet==3.3.0",
        "mmengine>=0.11.0rc3,<0.12",
        "mmyolo==0.6.0",
        "numpy>=2",
        "opencv-python-headless>=4.10",
        "pyyaml>=6",
        "rasterio>=1.4",
        "scipy>=1.13",
        "shapely>=2",
        "timm>=1.0.15",
        "torch>=2.11",
        "torchvision>=0.26",
    ],
    extras_require={
        "dev": [
            "hypothesis",
            "import-linter",
            "mypy>=2.5,<2.6",
            "pytest",
            "ruff>=0.17,<0.18",
            "setuptools>=70.1",
            "types-PyYAML",
        ]
    },
    entry_points={"console_scripts": ["sar-aircraft = sar_aircraft.cli:main"]},
)
