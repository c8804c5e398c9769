PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test install upgrade

demo: install
	$(BIN)/framescore demo

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# Pins the newest versions that pyproject.toml allows, and tests them. The oldest supported Python
# resolves them, so that they install on all. torch chooses its own GPU libraries, and OpenCV is
# left free on macOS, where its newest wheels need a recent system.
upgrade:
	python3.11 -m venv --clear .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	$(BIN)/pip list --format freeze --exclude framescore --exclude pip --exclude setuptools > .venv/versions
	sed -E '/^(nvidia-|cuda-|triton)/d; s/\+.*//; /^opencv/s/$$/; sys_platform != "darwin"/' \
		.venv/versions > constraints.txt
	touch .venv/installed
	$(MAKE) test
