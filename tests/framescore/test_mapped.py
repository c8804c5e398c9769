from tempfile import TemporaryFile

import numpy as np

from framescore.mapped import map_file, release_pages


def test_releasing_pages_loses_no_change_and_a_cached_file_is_never_changed(tmp_path):
    content = np.arange(9000, dtype=np.float32).tobytes()
    (named := tmp_path / "values").write_bytes(content)
    with TemporaryFile() as unnamed:
        unnamed.write(content)
        unnamed.flush()
        for file in (str(named), unnamed):
            values = map_file(file).view(np.float32).reshape(-1, 3)
            values *= 2
            release_pages(values[5:])
            np.testing.assert_array_equal(values.ravel(), 2 * np.arange(9000))
    assert named.read_bytes() == content
