//! Ollama's chat API. The library for the other protocols cannot send `num_ctx`, and without that Ollama silently cuts
//! a prompt to a few thousand tokens.

use genai::ModelIden;
use genai::chat::{
    ChatMessage, ChatOptions, ChatRequest, ChatResponse, MessageContent, ReasoningEffort, ToolCall, Usage,
};
use serde_json::{Value, json};

use super::errors::ServerError;
use super::server::Server;
use super::wire::fetch;

pub(super) async fn chat(
    server: &Server,
    request: &ChatRequest,
    options: &ChatOptions,
    window: Option<usize>,
) -> Result<ChatResponse, ServerError> {
    let tools = request.tools.iter().flatten().map(|tool| {
        let function =
            json!({ "name": tool.name.as_str(), "description": tool.description, "parameters": tool.schema });
        json!({ "type": "function", "function": function })
    });
    let think = options.reasoning_effort.as_ref().map(|effort| match effort {
        ReasoningEffort::Zero => json!(false),
        ReasoningEffort::Minimal | ReasoningEffort::Low => json!("low"),
        ReasoningEffort::Medium => json!("medium"),
        _ => json!("high"),
    });
    let body = without_nulls(json!({
        "model": server.model,
        "stream": false,
        "messages": Vec::from_iter(request.messages.iter().map(message)),
        "tools": request.tools.is_some().then(|| Vec::from_iter(tools)),
        "think": think,
        "options": without_nulls(json!({
            "num_ctx": window,
            "num_predict": options.max_tokens,
            "temperature": options.temperature,
            "seed": options.seed,
        })),
    }));
    Ok(response(server, fetch(server, "api/chat", Some(&body)).await?))
}

fn message(message: &ChatMessage) -> Value {
    let content = &message.content;
    if let Some(result) = content.tool_responses().first() {
        return json!({ "role": "tool", "content": result.content, "tool_name": result.fn_name });
    }
    let calls = content.tool_calls();
    let call = |call: &&ToolCall| json!({ "function": { "name": call.fn_name, "arguments": call.fn_arguments } });
    without_nulls(json!({
        "role": message.role.to_string().to_lowercase(),
        "content": content.texts().join("\n"),
        "tool_calls": (!calls.is_empty()).then(|| Vec::from_iter(calls.iter().map(call))),
    }))
}

fn response(server: &Server, body: Value) -> ChatResponse {
    let mut content = MessageContent::from_text(body["message"]["content"].as_str().unwrap_or_default());
    for (number, call) in body["message"]["tool_calls"].as_array().into_iter().flatten().enumerate() {
        content.push(ToolCall {
            call_id: number.to_string(),
            fn_name: call["function"]["name"].as_str().unwrap_or_default().into(),
            fn_arguments: call["function"]["arguments"].clone(),
            thought_signatures: None,
        });
    }
    let count = |key: &str| body[key].as_i64().map(|tokens| tokens as i32);
    let model = ModelIden::new(server.protocol, server.model.clone());
    ChatResponse {
        content,
        reasoning_content: None,
        provider_model_iden: model.clone(),
        model_iden: model,
        stop_reason: body["done_reason"].as_str().map(|reason| reason.to_owned().into()),
        usage: Usage {
            prompt_tokens: count("prompt_eval_count"),
            completion_tokens: count("eval_count"),
            ..Usage::default()
        },
        response_id: None,
        captured_raw_body: Some(body),
    }
}

fn without_nulls(mut object: Value) -> Value {
    if let Some(keys) = object.as_object_mut() {
        keys.retain(|_, value| !value.is_null());
    }
    object
}
