import pytest


@pytest.mark.parametrize("size", [0, 1, 8, 13, 3840, 3841, 9000])
def test_host_bytes_reach_the_device(ops, size):
    text = "".join(chr(n % 127) for n in range(size))
    assert ops.run("upload", [], text).tobytes() == text.encode()
