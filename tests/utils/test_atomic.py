import os
import stat

import pytest

from warm_snorkel.utils.atomic import replacing


@pytest.mark.skipif(os.name != "posix", reason="needs permission bits")
@pytest.mark.parametrize(
    ("earlier", "private", "mode"),
    [(None, False, 0o644), (0o660, False, 0o660), (None, True, 0o600), (0o666, True, 0o600)],
)
def test_a_draft_has_its_final_permissions_before_it_has_content(tmp_path, request, earlier, private, mode):
    umask = os.umask(0o022)
    request.addfinalizer(lambda: os.umask(umask))
    path = tmp_path / "file"
    if earlier:
        path.touch()
        path.chmod(earlier)
    with replacing(path, private=private) as draft:
        assert stat.S_IMODE(draft.stat().st_mode) == mode
        draft.write_text("new")
    assert (stat.S_IMODE(path.stat().st_mode), path.read_text()) == (mode, "new")


def test_a_failure_leaves_only_the_earlier_file(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("new")
        raise KeyboardInterrupt
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
