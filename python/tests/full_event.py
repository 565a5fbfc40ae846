"""An event with every field of ADK's set."""

from google.adk.events import Event, EventActions


def full_event():
    content = {
        "role": "model",
        "parts": [
            {"text": "a\0🦀", "thought": True, "thought_signature": b"\xff\xfe"},
            {"inline_data": {"mime_type": "image/png", "data": b"\x89PNG\xff"}},
            {"function_call": {"id": "c1", "name": "t", "args": {"n": 2**70, "f": 1.0, "z": None}}},
        ],
    }
    scheme = {"type": "apiKey", "in": "header", "name": "key"}
    actions = EventActions(
        skip_summarization=True,
        state_delta={"k": [1, None]},
        artifact_delta={"plan": 3},
        transfer_to_agent="billing",
        transfer_reason="money",
        escalate=True,
        requested_auth_configs={"c1": {"auth_scheme": scheme}},
        requested_tool_confirmations={"c1": {"hint": "Sure?", "payload": {"a": 1}}},
        compaction={"start_timestamp": 0.1, "end_timestamp": 0.2, "compacted_content": content},
        end_of_agent=False,
        agent_state={},
        rewind_before_invocation_id="unknown",
        route=["left", 2],
        render_ui_widgets=[{"id": "w", "provider": "mcp", "payload": {}}],
        set_model_response={"a": 1},
    )
    event = Event(
        id="e1",
        invocation_id="i1",
        author="agent",
        timestamp=1700000000.1234567,
        content=content,
        actions=actions,
        output={"rows": []},
        node_info={"path": "a@1/b@2", "output_for": ["a@1"], "message_as_output": False},
        long_running_tool_ids={"c1"},
        branch="a.b",
        isolation_scope="task",
        partial=False,
        turn_complete=True,
        interrupted=False,
        finish_reason="STOP",
        error_code="E",
        error_message="e",
        model_version="m",
        custom_metadata={"k": 1},
        usage_metadata={"prompt_token_count": 3},
        grounding_metadata={"web_search_queries": ["q"]},
        citation_metadata={"citations": [{"title": "t"}]},
        cache_metadata={"fingerprint": "f", "contents_count": 1},
        input_transcription={"text": "in"},
        output_transcription={"text": "out"},
        avg_logprobs=-0.25,
        logprobs_result={"chosen_candidates": [{"token": "a"}]},
        interaction_id="x",
        interaction_status="IDLE",
        turn_complete_reason="NEED_MORE_INPUT",
        cache_creation_token_count=2,
        live_session_id="live",
        go_away={"time_left": "1s"},
        voice_activity={"voice_activity_type": "ACTIVITY_START"},
        environment_id="env",
        live_session_resumption_update={"new_handle": "h"},
    )
    assert set(Event.model_fields) - event.model_fields_set == set()
    assert set(EventActions.model_fields) - actions.model_fields_set == set()
    return event
