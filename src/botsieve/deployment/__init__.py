"""The coordinator of a real federation: its process, its folder and the operator's commands.

`serving.py` is the process. It drives `federation.Coordinator` through `learning.py`, and reaches
the gateways through `cohort.py`. `admin.py`, `status.py` and `rollback.py` are the commands. They
never call the process, and share with it only the files in `folder.py`, so they work whether or not
it runs.
"""

import logging

log = logging.getLogger("botsieve.federation")
