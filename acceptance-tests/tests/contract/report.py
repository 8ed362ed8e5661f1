"""A pytest hook that adds up what the seeds did."""

from collections import Counter


def pytest_terminal_summary(terminalreporter):
    reports = [report for outcome in ("passed", "failed") for report in terminalreporter.stats.get(outcome, [])]
    tallies = [Counter(tally) for report in reports for name, tally in report.user_properties if name == "contract"]
    if tallies:
        counts = ", ".join(f"{count} {what}" for what, count in sum(tallies, Counter()).items())
        terminalreporter.write_line(f"The contract was put to {len(tallies)} seeds: {counts}.")
