# Scans what is new of TensorFlow, PyTorch, JAX and CUDA, runs the new stacks, and proposes the result as a pull request.
# The repository must let GitHub Actions create pull requests (Settings, Actions, General).
name: catalog
on:
  schedule:
    - cron: "17 4 * * 1,4"
  workflow_dispatch:
permissions: {}
concurrency: catalog

jobs:
  # This job runs packages from the registries, so it cannot write to the repository.
  update:
    runs-on: ubuntu-latest
    timeout-minutes: 350
    permissions:
      contents: read
    outputs:
      changed: ${{ steps.scan.outputs.changed }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Scan what is new
        id: scan
        run: |
          make .venv/ready
          .venv/bin/python tools/catalog.py > "$RUNNER_TEMP/scanned.txt"
          git diff --quiet || echo "changed=true" >> "$GITHUB_OUTPUT"

      - name: Make room for the environments
        if: steps.scan.outputs.changed
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      # Each of these skips what has passed before. A failure is for the reviewer to see, so the rest goes on.
      - name: Install and run the new stacks
        id: matrix
        if: steps.scan.outputs.changed
        continue-on-error: true
        timeout-minutes: 180
        run: make matrix
      - name: Rehearse them
        id: rehearse
        if: steps.scan.outputs.changed
        continue-on-error: true
        timeout-minutes: 120
        run: make rehearse
      # A pull request that a workflow opens starts no other workflow, so the tests run here.
      - name: Refresh the manual, and test
        id: test
        if: steps.scan.outputs.changed
        continue-on-error: true
        timeout-minutes: 30
        run: make docs test

      - name: Write the proposal
        if: steps.scan.outputs.changed
        env:
          MATRIX: ${{ steps.matrix.outcome }}
          REHEARSE: ${{ steps.rehearse.outcome }}
          TEST: ${{ steps.test.outcome }}
        run: |
          mkdir "$RUNNER_TEMP/proposal"
          git add envbuilder docs
          git diff --cached > "$RUNNER_TEMP/proposal/change.patch"
          {
            echo "Scanned:"
            sed 's/^/- /' "$RUNNER_TEMP/scanned.txt"
            echo
            echo "Results, from $GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID:"
            echo "- make matrix: $MATRIX"
            echo "- make rehearse: $REHEARSE"
            echo "- make docs test: $TEST"
            echo
            echo "Before merging, look for failed runs in the diff, and check which rows of knowledge.toml, companions.toml and variants.toml should cover a new release."
          } > "$RUNNER_TEMP/proposal/body.md"
      - uses: actions/upload-artifact@v4
        if: steps.scan.outputs.changed
        with:
          name: proposal
          path: ${{ runner.temp }}/proposal

  propose:
    needs: update
    if: needs.update.outputs.changed
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: proposal
          path: ${{ runner.temp }}/proposal
      - name: Open the pull request, or bring the open one up to date
        env:
          GH_TOKEN: ${{ github.token }}
          BRANCH: catalog-update
          TITLE: Update the catalogue
          PROPOSAL: ${{ runner.temp }}/proposal
        run: |
          git switch --create "$BRANCH"
          git apply --index --include='envbuilder/*/data/*' --include='docs/*' "$PROPOSAL/change.patch"
          git config user.name "github-actions[bot]"
          git config user.email "github-actions[bot]@users.noreply.github.com"
          git commit --message "$TITLE" --message "$(cat "$PROPOSAL/body.md")"
          git push --force origin "$BRANCH"
          if [ "$(gh pr list --head "$BRANCH" --json number --jq length)" = 0 ]; then
            gh pr create --base "$GITHUB_REF_NAME" --head "$BRANCH" --title "$TITLE" --body-file "$PROPOSAL/body.md"
          else
            gh pr edit "$BRANCH" --body-file "$PROPOSAL/body.md"
          fi
