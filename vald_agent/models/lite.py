"""LiteLLM, set up to contact nothing but the model. Import it from here."""

import os

# Otherwise, importing LiteLLM fetches files from the internet and loads any `.env` it finds.
os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("LITELLM_MODE", "PRODUCTION")

import litellm

litellm.suppress_debug_info = True

__all__ = ["litellm"]
