"""Turn the rows of a framework's knowledge.toml and companions.toml into values.

Each row gives the releases that it is about under the framework's own name.
"""

from envbuilder.catalog.model import Defect, Pairing, SidePin
from envbuilder.model.documents import Json
from envbuilder.model.kinds import Framework


def side_pin_from(row: Json, framework: Framework) -> SidePin:
    return SidePin(
        releases=row[framework],
        requirement=row["require"],
        reason=row["why"],
        pythons=row.get("python", ""),
        source=row.get("source"),
        is_fatal=row.get("fatal", False),
    )


def pairing_from(row: Json, framework: Framework) -> Pairing:
    return Pairing(
        package=row["package"],
        versions=row.get("versions", "") if row.get("works", True) else None,
        reason=row["why"],
        needs=tuple(row.get("needs", ())),
        releases=row.get(framework, ""),
        pythons=row.get("python", ""),
        cuda=row.get("cuda", ""),
        cudnn=row.get("cudnn", ""),
    )


def defect_from(row: Json, framework: Framework) -> Defect:
    return Defect(
        code=row["code"],
        releases=row[framework],
        cause=row["cause"],
        severity=row["severity"],
        message=row["message"],
        fix=row["fix"],
        evidence=row["evidence"],
        platform=row.get("platform"),
        cudnn=row.get("cudnn", ""),
        capabilities=row.get("capabilities", ""),
        driver_cuda=row.get("driver_cuda", ""),
        glibc=row.get("glibc", ""),
        system=row.get("system"),
        without=row.get("without"),
        is_remedied=row.get("remedied", False),
        is_installable=row.get("installable", True),
    )
