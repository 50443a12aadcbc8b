"""Where alerts and metrics go, and in which format.

`outbox.py` hands each alert to every sink. A sink is standard output or a function (`sinks.py`), a
SIEM (`syslog_tcp.py`), or a person (`notifier.py`). `formats.py` words alerts for programs, and
`messages.py` for people.
"""
