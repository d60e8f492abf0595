<?xml version="1.0" encoding="utf-8"?>
<testsuites>
  <testsuite tests="1" failures="0" errors="0" skipped="0" name="harness gate">
    <testcase classname="local" name="colours fp32" time="3.511">
      <system-out>end-to-end -0.2% (-6.2% to +5.8%).
invoke +0.4% (-1.8% to +2.6%).
Both sides are the same files and settings.</system-out>
    </testcase>
  </testsuite>
</testsuites>