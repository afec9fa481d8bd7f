PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
DEMO := work_dirs/demo-$(shell date +%Y%m%d-%H%M%S)

.PHONY: install demo paper peers chromium lint test

install: .venv/installed

.venv/installed: setup.py $(wildcard requirements/*.txt)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --only-binary :all: --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/sar-aircraft data simulate $(DEMO)/scenes
	$(BIN)/python tools/train.py configs/fast/improved_yolov5_n.py --data $(DEMO)/scenes --work-dir $(DEMO) --minutes 3
	$(BIN)/python tools/test.py $(DEMO)/config.py $(DEMO)/best.pth
	$(BIN)/sar-aircraft data simulate $(DEMO)/airport.tif --size 1536
	$(BIN)/sar-aircraft detect $(DEMO)/airport.tif --model $(DEMO)/best.pth --backend torch --out $(DEMO)/airport.html --out $(DEMO)/airport.geojson
	@echo "These scenes are simulated: the score shows that training works, and says nothing about real radar data."

# Running this again resumes it. Rows 1 and 8 of the ablation are Table 2's two YOLOv5s.
PAPER := $(wildcard configs/ablation/*.py) $(filter-out %/yolov5_s.py,$(wildcard configs/baselines/*.py))
paper: install
	@test -n "$(DATA)" || { echo "usage: make paper DATA=DIR"; exit 2; }
	$(BIN)/sar-aircraft compare $(PAPER) --data "$(DATA)" --work-dir work_dirs/paper $(FLAGS)

peers: .venv-peers/installed

.venv-peers/installed:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install ultralytics sahi openvino nncf
	touch $@

# The report's pages are tested in Chromium.
chromium:
	@command -v $@ >/dev/null \
	|| { test "$$(id -u)" = 0 && apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $@; } \
	|| { echo "Install $@ with your system's package manager."; exit 2; }

node_modules/installed: package.json package-lock.json
	@command -v npm >/dev/null || { echo "The checks of the report's JavaScript need Node.js 26."; exit 2; }
	npm ci --ignore-scripts
	touch $@

lint: install node_modules/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	npm run --silent lint

# Without Chromium, the tests that need it are skipped.
test: lint
	-@$(MAKE) --no-print-directory chromium
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile
