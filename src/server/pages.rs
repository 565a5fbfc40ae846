//! What a request for one of the inspector's pages passes: its origin, its token and the limits.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::header::{ALLOW, AUTHORIZATION, COOKIE, SET_COOKIE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::keyring::Grant;
use super::origin::Origin;
use super::{Apps, Role, Shared, peer};
use crate::inspector::{self, Visit, sign_in};
use crate::types::error::{Error, Result};
use crate::wire::from_status;

const FORM_MAX_BYTES: usize = 64 << 10;

pub(super) async fn answer(shared: Arc<Shared>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let answered = async {
        let origin = Origin::of(&head, &shared)?;
        match (&head.method, head.uri.path()) {
            (&Method::POST, sign_in::PATH) => sign_in(&shared, &origin, body).await,
            (&Method::POST, sign_in::SIGN_OUT_PATH) => Ok(with_pass(&origin, None, "/")),
            (&Method::GET | &Method::HEAD, path) => match inspector::asset(path) {
                Some(asset) => Ok(asset),
                None => show(shared, &origin, head).await,
            },
            _ => Ok((StatusCode::METHOD_NOT_ALLOWED, [(ALLOW, "GET, HEAD")]).into_response()),
        }
    };
    answered.await.unwrap_or_else(|error| inspector::refusal(&error))
}

async fn show(shared: Arc<Shared>, origin: &Origin, head: Parts) -> Result<Response> {
    let Some(grant) = identify(&shared, origin, &head) else {
        return Ok(sign_in::ask(head.uri.path_and_query().map_or("/", |it| it.as_str()), false));
    };
    peer::check(&head, &grant, &shared)?;
    let slots = if inspector::waits(&head.uri) { &shared.subscriptions } else { &shared.calls };
    let slot = slots.take().map_err(|full| from_status(&full).unwrap_or(Error::Closed))?;

    // It is dropped with this future, which is how the page's thread learns that its visitor left.
    let (presence, _present) = oneshot::channel::<()>();
    let visit = visit(&shared, origin, grant, move || !presence.is_closed());
    let page = spawn_blocking(move || {
        let _slot = slot;
        inspector::answer(&visit, &head.uri)
    });
    page.await.map_err(|_| Error::unavailable("the server broke off the page"))
}

fn visit(
    shared: &Arc<Shared>,
    origin: &Origin,
    grant: Arc<Grant>,
    is_present: impl Fn() -> bool + Send + 'static,
) -> Visit {
    let location = match &shared.role {
        Role::Server | Role::Host => Some(origin.url()),
        Role::Inspector { location } => location.clone(),
    };
    let (server, granted) = (Arc::clone(shared), Arc::clone(&grant));
    let is_wanted =
        move || is_present() && !server.stop.is_requested() && server.keyring.still_has(&granted);
    let store = match shared.role {
        Role::Inspector { .. } => shared.store.clone(),
        // A server's settings are for the sessions that it makes, and were not named for a page.
        Role::Server | Role::Host => shared.store.following_sessions(),
    };
    let visit = Visit::new(store.working_for(None, grant.user().is_some()), location, is_wanted);
    match &grant.apps {
        _ if grant.is_anonymous() => visit,
        Apps::All => visit.under(&grant.name, None, None),
        Apps::Named(apps) => visit.under(&grant.name, Some(apps.clone()), grant.user()),
    }
}

/// By a bearer token, as for any call, or else by the pass that a browser got for one.
fn identify(shared: &Shared, origin: &Origin, head: &Parts) -> Option<Arc<Grant>> {
    let bearer = head.headers.get(AUTHORIZATION).map(HeaderValue::as_bytes);
    shared.keyring.find(bearer).ok().or_else(|| {
        let name = cookie_name(origin);
        let cookies = head.headers.get_all(COOKIE).iter().filter_map(|line| line.to_str().ok());
        let mut cookies = cookies.flat_map(|line| line.split(';'));
        let pass = cookies.find_map(|it| it.trim().strip_prefix(&name)?.strip_prefix('='))?;
        shared.keyring.find_by_pass(pass)
    })
}

async fn sign_in(shared: &Shared, origin: &Origin, body: Body) -> Result<Response> {
    let body = tokio::time::timeout(shared.config.stall_timeout, to_bytes(body, FORM_MAX_BYTES));
    let body = body.await.map_err(Error::invalid)?.map_err(Error::invalid)?;
    let form = sign_in::Form::parse(&body)?;
    Ok(match shared.keyring.find(Some(format!("Bearer {}", form.token).as_bytes())) {
        Ok(grant) => with_pass(origin, grant.pass(), &form.next),
        Err(_) => {
            tracing::info!("a sign-in was denied");
            sign_in::ask(&form.next, true)
        }
    })
}

/// Sends the browser on, with a pass or rid of the one that it had.
fn with_pass(origin: &Origin, pass: Option<String>, next: &str) -> Response {
    let value = pass.unwrap_or_else(|| "; Max-Age=0".to_owned());
    let secure = if origin.is_secure { "; Secure" } else { "" };
    // Lax, so that a link to a page works from a chat or a ticket.
    let cookie = format!("{}={value}; Path=/; HttpOnly; SameSite=Lax{secure}", cookie_name(origin));
    ([(SET_COOKIE, cookie)], sign_in::go_on(next)).into_response()
}

/// Browsers share cookies among all the ports of a host.
fn cookie_name(origin: &Origin) -> String {
    format!("longlog-{}", origin.host.port_u16().unwrap_or_default())
}
