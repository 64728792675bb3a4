from setuptools import setup

NAME = "wayout_navigator"

setup(
    name=NAME,
    version="0.1.0",
    description="Drives a robot along a plan with a navigation policy trained by Wayout.",
    license="MIT",
    python_requires=">=3.10",
    install_requires=["numpy", "onnxruntime"],
    packages=[NAME, f"{NAME}.onboard"],
    package_data={NAME: ["policy.onnx", "policy.json"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/config", ["config/navigator.yaml"]),
        (f"share/{NAME}/launch", ["launch/navigator.launch.py"]),
    ],
    entry_points={"console_scripts": [f"navigator = {NAME}.node:main"]},
    zip_safe=False,
)
