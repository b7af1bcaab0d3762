"""Files of the user and the project that shape the model's instructions.

- `loader`: `Resources` and `load_resources`, which reads all of them.
- `instructions`: `InstructionReader`, for AGENTS.md, its equivalents and rule files. `imports`: their `@path` imports.
- `path_scopes`: `compile_scope`, for the paths that a rule applies to.
- `prompt_templates`: `PromptTemplate`, `find_templates` and `render_template`, for custom commands and skills.
- `skills`: `Skill` and `find_skills`.
- `agent_definitions`: `AgentDefinition` and `find_agent_definitions`. `tool_names`: other agents' names for tools.
- `front_matter`: `read_document` and `read_front_matter`, for Markdown files with a YAML header.
- `discovery`: case-insensitive file lookup, and the `PathValidator` type.
- `system_prompt`: `build_prefix`.
"""
