from bench import report


def pytest_terminal_summary(terminalreporter, config):
    if runs := config._benchmarksession.benchmarks:
        seconds = report.seconds([run.as_dict(include_data=False) for run in runs if run])
        terminalreporter.write_line(report.table(seconds))
