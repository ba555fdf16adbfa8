"""The domain `ai.onnx.ml`, in which skl2onnx and onnxmltools write classical models.

Its operators see only numbers: `strings` first replaces each string in the model by an integer code.
Where the specification is silent, they follow onnxruntime.
"""

from wasmc.frontend.onnx.ml import ensembles, linear, preprocessing

__all__ = ["ensembles", "linear", "preprocessing"]
