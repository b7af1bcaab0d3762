"""The endpoints at which each provider lists its models, windows and capabilities."""


def build_metadata_pages(server, provider):
    """Return the response body for each path."""
    if provider not in server.models:
        return {}
    model = server.models[provider]
    window = server.window if server.reports_window else None
    entry = {"id": model, "object": "model"}
    pages = {"/v1/models": {"data": [entry]}}
    match provider:
        case "anthropic":
            entry |= {"max_input_tokens": window, "max_tokens": 128_000}
            entry["capabilities"] = {"image_input": {"supported": server.supports_images}}
            pages[f"/v1/models/{model}"] = entry
        case "deepseek":
            entry |= {"context_window": window, "max_output_tokens": 393_216}
        case "openrouter":
            entry |= {"context_length": window, "pricing": {"prompt": "0.000002", "completion": "0.00001"}}
            entry["architecture"] = {"input_modalities": ["text", "image"] if server.supports_images else ["text"]}
        case "gemini":
            return {
                "/v1beta/openai/models": {"data": [{"id": f"models/{model}"}]},
                f"/v1beta/models/{model}": {"inputTokenLimit": window, "outputTokenLimit": 65_536},
            }
        case "ollama":
            return _build_ollama_pages(server, model, window)
        case "llamacpp":
            entry |= {"owned_by": "llamacpp", "meta": {"n_ctx_train": server.trained_window}}
            pages["/props"] = {
                "default_generation_settings": {"n_ctx": window},
                "modalities": {"vision": server.supports_images},
            }
        case "lmstudio":
            pages["/api/v1/models"] = {"models": [_build_lmstudio_entry(server, model, window)]}
        case "vllm" | "openai-compatible":
            entry["max_model_len"] = window
    return pages


def _build_ollama_pages(server, model, window):
    capabilities = ["completion", "tools"]
    if server.supports_images:
        capabilities.append("vision")
    model_info = {"general.architecture": "llama", "llama.context_length": server.trained_window}
    details = {"model_info": model_info, "capabilities": capabilities}
    if model.endswith("cloud"):
        details["remote_host"] = "https://ollama.com:443"
        window = None  # a cloud model is never loaded locally
    return {
        "/api/tags": {"models": [{"name": "nomic-embed-text:latest"}, {"name": model}]},
        "/api/ps": {"models": [{"name": model, "context_length": window}] if window else []},
        "/api/show": details,
    }


def _build_lmstudio_entry(server, model, window):
    return {
        "type": "llm",
        "key": model,
        "max_context_length": server.trained_window,
        "loaded_instances": [{"id": model, "config": {"context_length": window}}] if window else [],
        "capabilities": {"vision": server.supports_images},
    }
