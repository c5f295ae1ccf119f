def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        default="paddle",
        help="what runs tests/kernels: paddle, or a build that tests/native/build.py knows",
    )
