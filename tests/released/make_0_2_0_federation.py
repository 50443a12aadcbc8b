"""How `0.2.0-federation/` was made. It runs only on release 0.2.0, and is kept as a record.

PYTHONPATH=<a checkout of 4dba90f>/src:<its tests> python make_0_2_0_federation.py NEW_FOLDER
"""

import json
import sys
from datetime import timedelta
from pathlib import Path

from deployment.rig import Rig

from botsieve.deployment import admin, certificates

certificates.AUTHORITY_LIFE = timedelta(days=365_000)  # so that the tests depend on no date
(root := Path(sys.argv[1])).mkdir()
rig = Rig(root)
rig.join("plant-1"), rig.join("plant-2"), rig.invitation("revoked")
admin.revoke(rig.folder, "revoked")
rig.train(1, min_sites=2, seed=0)
rig.close()
for path in rig.folder / "settings.json", *root.glob("*.invite"):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"port": 8443}, indent=1) + "\n")
for path in *root.rglob("*.lock"), root / "plant-2/model.botsieve":
    path.unlink()
