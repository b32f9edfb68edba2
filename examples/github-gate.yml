# Copy to .github/workflows/ in a clone. The job fails unless the policy passes the gate.
name: gate
on: pull_request

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install --constraint constraints.txt .
      # With the cache, "Re-run failed jobs" continues a run that ran out of time.
      - uses: actions/cache/restore@v4
        with:
          path: runs/gate
          key: gate-${{ github.sha }}-${{ github.run_attempt }}
          restore-keys: gate-${{ github.sha }}-
      - name: Train and gate
        run: >-
          rlpipe train +exp=cartpole_dqn run.dir=runs/gate
          gate.min_return=475 train.max_seconds=1500 tracking.enabled=false
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: runs/gate
          key: gate-${{ github.sha }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: policy-${{ github.run_attempt }}
          path: |
            runs/gate/result.json
            runs/gate/policy.npz
