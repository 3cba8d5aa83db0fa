name: Submissions

# A submission's plugin is a stranger's code. So this job has no secrets, keeps no cache, and can
# only read. Never change its trigger to pull_request_target.
on:
  pull_request:
    paths: ["zsbench/boards/**"]

permissions:
  contents: read

jobs:
  train-again:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2  # The merge commit, and the base that is its first parent.
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install "$(grep '^torch==' constraints.txt)" --index-url https://download.pytorch.org/whl/cpu
      - run: pip install --constraint constraints.txt --editable ".[extract]"
      - run: python .ci/submissions.py --base HEAD^ --whole
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: retrained
          path: build/retrained
          if-no-files-found: ignore
