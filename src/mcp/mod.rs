//! The recall tools for any client of the Model Context Protocol.

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    JsonObject, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use crate::agent::recall::{Reach, Recall};
use crate::agent::tools::RecallTool;
use crate::api::store::Store;
use crate::rules::log::selection::Viewer;
use crate::rules::recall::scope::Others;
use crate::types::error::{Error, Result};
use crate::types::json::Json;

/// Answers one client on standard input and output, until it leaves. The client can search and read
/// a user's sessions, or only one of them, as an agent's root would. It can change nothing.
///
/// # Errors
/// [`Error::Invalid`] for all the sessions of an adapter's default user; [`Error::SessionNotFound`];
/// [`Error::Unavailable`] if the client does not speak the protocol.
pub fn serve(store: &Store, app: &str, user: &str, session: Option<&str>) -> Result<()> {
    if session.is_none() && !Others::are_one_persons(user) {
        let reason = format!("adapters put different people's sessions under the user {user:?}");
        return Err(Error::invalid(format!("{reason}, so name a session")));
    }
    session.iter().try_for_each(|id| store.session((app, user, *id)).map(drop))?;
    let (app, user, session) = (app.to_owned(), user.to_owned(), session.map(str::to_owned));
    let tools = Tools { store: store.clone(), app, user, session };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    let runtime = runtime.map_err(Error::unavailable)?;
    let ended = runtime.block_on(async {
        match tools.serve(rmcp::transport::stdio()).await {
            Ok(running) => running.waiting().await.map(drop).map_err(Error::unavailable),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(Error::unavailable(error)),
        }
    });
    // A read of standard input cannot be interrupted, so nothing waits for it.
    runtime.shutdown_background();
    ended
}

#[derive(Clone)]
struct Tools {
    store: Store,
    app: String,
    user: String,
    session: Option<String>,
}

impl Tools {
    fn answer(&self, tool: &str, arguments: &str) -> Result<Json> {
        let (Self { store, app, user, session }, viewer) = (self, Viewer::default());
        match session {
            Some(id) => {
                let session = store.attach((app, user, id), None);
                session.recall_within(Default::default(), viewer, tool, arguments)
            }
            None => {
                Recall { reach: Reach::User { store, app, user }, viewer }.answer(tool, arguments)
            }
        }
    }
}

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("longlog", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = RecallTool::ALL.iter().map(|tool| {
            let schema: JsonObject =
                serde_json::from_str(tool.parameters().as_str()).unwrap_or_default();
            let annotations = ToolAnnotations::new().read_only(true).open_world(false);
            Tool::new(tool.name, tool.description, schema).with_annotations(annotations)
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (tools, name) = (self.clone(), request.name);
        if !RecallTool::ALL.iter().any(|tool| tool.name == name) {
            return Err(ErrorData::invalid_params(format!("there is no tool {name:?}"), None));
        }
        let arguments = serde_json::Value::from(request.arguments).to_string();
        let answer = tokio::task::spawn_blocking(move || tools.answer(&name, &arguments)).await;
        let answer = answer.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        let text = |text: String| vec![ContentBlock::text(text)];
        let result = match answer.map(|json| json.to_string()) {
            Ok(json) if json.starts_with("{\"error\"") => CallToolResult::error(text(json)),
            Ok(json) => CallToolResult::success(text(json)),
            Err(error) => CallToolResult::error(text(error.to_string())),
        };
        Ok(result.into())
    }
}
