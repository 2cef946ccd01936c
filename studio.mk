# Label Studio and label-studio-ml each pin versions that clash with ours, so each gets its own environment.
STUDIO_PORT ?= 8080

.PHONY: studio-install studio

studio-install: .venv-studio/installed .venv-studio-ml/installed

.venv-studio/installed: requirements/studio.txt
	$(PYTHON) -m venv .venv-studio
	.venv-studio/bin/pip install --quiet --no-deps -r $<
	touch $@

.venv-studio-ml/installed: requirements/studio-ml.txt
	$(PYTHON) -m venv .venv-studio-ml
	.venv-studio-ml/bin/pip install --quiet -r $<
	.venv-studio-ml/bin/pip install --quiet --no-deps --editable .
	touch $@

studio: install .venv-studio/installed
	$(BIN)/python -m ls_backend.demo .venv-studio/bin/label-studio .studio $(STUDIO_PORT)
