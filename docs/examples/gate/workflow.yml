# Copy to .github/workflows/. Commit xla-baseline.json, made with:
#   xlatool capture -o run1 --no-arrays -- python train.py
#   xlatool inspect run1 --baseline xla-baseline.json --update-baseline
name: XLA gate

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # requirements.txt pins JAX, and names xlatool's wheel.
      - name: Install
        run: pip install -r requirements.txt
      - name: Capture
        run: xlatool capture -o "$RUNNER_TEMP/run" --no-arrays -- python train.py
      - name: Summarize
        run: xlatool inspect "$RUNNER_TEMP/run" --baseline xla-baseline.json --tolerance 1 --format markdown >> "$GITHUB_STEP_SUMMARY" || true
      - name: Check
        run: xlatool inspect "$RUNNER_TEMP/run" --baseline xla-baseline.json --tolerance 1 --format github
