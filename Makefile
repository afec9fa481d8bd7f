PYTHON ?= python3
BIN := .venv/bin
DEMO := work_dirs/demo-$(shell date +%Y%m%d-%H%M%S)

.PHONY: install demo lint test

install: .venv/installed

.venv/installed: setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --only-binary :all: --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/sar-aircraft data simulate $(DEMO)/scenes
	$(BIN)/python tools/train.py configs/fast/improved_yolov5_n.py --data $(DEMO)/scenes --work-dir $(DEMO) --minutes 3
	$(BIN)/python tools/test.py $(DEMO)/config.py $(DEMO)/best.pth
	@echo "These scenes are simulated: the score shows that training works, and says nothing about real radar data."

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test: lint
	$(BIN)/pytest
