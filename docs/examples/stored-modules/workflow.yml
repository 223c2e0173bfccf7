# Copy to .github/workflows/. It marks each legacy custom call in a pull request.
name: Custom calls
on: [pull_request]

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      # Set the repository variable XLATOOL_GIT to the address that you install xlatool from.
      - run: cargo install --locked --git "$XLATOOL_GIT" xlatool
        env:
          XLATOOL_GIT: ${{ vars.XLATOOL_GIT }}
      - run: xlatool migrate models --check --format github
      - name: The trampolines are those of the modules
        run: |
          xlatool migrate models --diff --manifest calls.yaml --no-load --trampolines gen
          git diff --exit-code gen
