//! Tokens: every call and every listing stays within what its token allows.

use std::collections::BTreeSet;

use longlog::server::{Access, Apps, Config, Tls, Token};
use longlog::{Error, InvocationQuery, SessionQuery, Store};
use serde_json::json;
use tonic::{Code, Request};

use crate::support::api::*;
use crate::support::{KEY, Served, open, session_ref};
use crate::users;

fn secret(name: &str) -> String {
    match name {
        "ada" | "bob" => users::jwt(json!({"sub": name})),
        "ada reading" => users::jwt(json!({"access": "read"})),
        "ada in mail" => users::jwt(json!({"app": "mail"})),
        _ => format!("{name}-0123456789abcdef"),
    }
}

fn guarded() -> Served {
    let tokens = [
        ("admin", Apps::All, Access::Write),
        ("auditor", Apps::All, Access::Read),
        ("writer", Apps::named(["shop", "mail"]), Access::Write),
        ("reader", Apps::named(["shop"]), Access::Read),
        ("stranger", Apps::named(["bank"]), Access::Write),
    ];
    let token = |(name, apps, access)| Token::new(name, &secret(name), apps, access).unwrap();
    Served::with(|_, config| {
        config.tokens = tokens.map(token).into_iter().chain([users::signer()]).collect()
    })
}

fn client(served: &Served, name: &str) -> Store {
    open(&served.server.url(), |options| options.token = Some(secret(name))).unwrap()
}

const ANYONE: &[&str] = &[
    "admin",
    "auditor",
    "writer",
    "reader",
    "stranger",
    "ada",
    "ada reading",
    "ada in mail",
    "bob",
];
/// Of the session, which is ada's in the shop.
const READERS: &[&str] = &["admin", "auditor", "writer", "reader", "ada", "ada reading"];
const WRITERS: &[&str] = &["admin", "writer", "ada"];
/// Of all that is in the shop, and of as much of it as is theirs.
const APP_READERS: &[&str] = &["admin", "auditor", "writer", "reader"];
const LISTERS: &[&str] = &["admin", "auditor", "writer", "reader", "ada", "ada reading", "bob"];
const AUDITORS: &[&str] = &["admin", "auditor"];
const ADMINS: &[&str] = &["admin"];

#[tokio::test]
async fn every_call_is_checked_against_its_token() {
    let served = guarded();
    let (mut stub, mut checked) = (served.stub().await, BTreeSet::new());
    let (session, app, user) = (|| session_ref(KEY), || KEY.0.to_owned(), || KEY.1.to_owned());

    macro_rules! check {
        ($($allowed:ident: $method:ident($request:ident $({ $($field:ident: $value:expr),* })?);)*) => {$(
            for name in ANYONE.iter().chain(&["unknown", "nobody"]) {
                #[allow(clippy::needless_update, reason = "some requests have no other field")]
                let mut request = Request::new($request $({ $($field: $value,)* ..Default::default() })?);
                if *name != "nobody" {
                    request.metadata_mut().insert("authorization", format!("Bearer {}", secret(name)).parse().unwrap());
                }
                let refusal = stub.$method(request).await.err().map(|status| status.code());
                let refusal = refusal.filter(|code| matches!(code, Code::Unauthenticated | Code::PermissionDenied));
                let due = if ANYONE.contains(name) { Code::PermissionDenied } else { Code::Unauthenticated };
                assert_eq!(refusal, (!$allowed.contains(name)).then_some(due), "{} by {name}", stringify!($method));
            }
            checked.insert(stringify!($method).replace('_', ""));
        )*};
    }
    let search = || Some(SearchRequest { user: user(), ..Default::default() });
    const EMPTY: () = ();
    check! {
        WRITERS: create_session(CreateSessionRequest { session: session() });
        READERS: get_session(SessionRequest { session: session() });
        WRITERS: edit_session(EditSessionRequest { session: session() });
        LISTERS: list_sessions(ListSessionsRequest { app: Some(app()) });
        READERS: list_sessions(ListSessionsRequest { app: Some(app()), user: Some(user()) });
        ANYONE: list_sessions(ListSessionsRequest {});
        APP_READERS: get_roster(GetRosterRequest { app: app() });
        READERS: get_roster(GetRosterRequest { app: app(), user: Some(user()) });
        WRITERS: append(AppendRequest { session: session() });
        WRITERS: append(AppendRequest { session: session(), draft: true });
        READERS: read(ReadRequest { session: session() });
        READERS: subscribe(SubscribeRequest { session: session() });
        WRITERS: rewind(RewindRequest { session: session() });
        WRITERS: fork(ForkRequest { session: session() });
        READERS: get_state(GetStateRequest { session: session() });
        APP_READERS: get_shared_state(GetSharedStateRequest { app: app() });
        READERS: get_shared_state(GetSharedStateRequest { app: app(), user: Some(user()) });
        WRITERS: seed_shared_state(SeedSharedStateRequest { app: app(), user: user() });
        READERS: get_context(GetContextRequest { session: session() });
        READERS: get_prompt(GetPromptRequest { session: session() });
        READERS: get_lean_working_set(SessionRequest { session: session() });
        WRITERS: claim_compaction(ClaimCompactionRequest { session: session() });
        WRITERS: release_compaction(ReleaseCompactionRequest { session: session() });
        READERS: get_working_set(SessionRequest { session: session() });
        READERS: list_summaries(ListSummariesRequest { session: session() });
        READERS: plan_compaction(PlanCompactionRequest { session: session() });
        WRITERS: commit_compaction(CommitCompactionRequest { session: session() });
        WRITERS: prune(SessionRequest { session: session() });
        READERS: search(SearchRequest { app: app(), user: user() });
        LISTERS: search_all(SearchAllRequest { apps: vec![app()], search: search() });
        ANYONE: search_all(SearchAllRequest { search: search() });
        READERS: plan_search(PlanSearchRequest { app: app(), search: search() });
        WRITERS: plan_embedding(PlanEmbeddingRequest { session: session() });
        WRITERS: commit_embedding(CommitEmbeddingRequest { session: session() });
        WRITERS: index(IndexRequest { session: session() });
        WRITERS: redact(RedactRequest { session: session() });
        LISTERS: list_invocations(ListInvocationsRequest { app: Some(app()) });
        READERS: list_invocations(ListInvocationsRequest { app: Some(app()), user: Some(user()) });
        ANYONE: list_invocations(ListInvocationsRequest {});
        READERS: replay_invocation(InvocationRequest { session: session() });
        READERS: list_checkpoints(ListCheckpointsRequest { session: session() });
        WRITERS: resume_invocation(ResumeInvocationRequest { session: session() });
        WRITERS: abandon_invocation(InvocationRequest { session: session() });
        WRITERS: renew_lease(LeaseRequest { session: session() });
        WRITERS: release_lease(LeaseRequest { session: session() });
        WRITERS: create_draft(CreateSessionRequest { session: session() });
        WRITERS: load_draft(LoadDraftRequest { session: session() });
        APP_READERS: export(ExportRequest { app: app() });
        READERS: export(ExportRequest { app: app(), user: Some(user()) });
        ANYONE: list_recall_tools(ListRecallToolsRequest {});
        READERS: recall(RecallRequest { session: session() });
        READERS: prepare(PrepareRequest { session: session() });
        READERS: get_sent(GetSentRequest { session: session() });
        READERS: get_history(GetHistoryRequest { session: session() });
        READERS: get_conversation(GetConversationRequest { session: session() });
        READERS: check_budget(SessionRequest { session: session() });
        WRITERS: summarize(SummarizeRequest { session: session() });
        WRITERS: start_call(StartCallRequest { session: session() });
        WRITERS: publish_draft(PublishDraftRequest { session: session() });
        WRITERS: discard_draft(SessionRequest { session: session() });
        WRITERS: delete_session(SessionRequest { session: session() });
        WRITERS: erase(EraseRequest { app: app(), user: user(), subject: Some(erase_request::Subject::WholeUser(true)) });
        ADMINS: expire(ExpireRequest {});
        AUDITORS: expire(ExpireRequest { dry_run: true });
        AUDITORS: get_stats(GetStatsRequest {});
        AUDITORS: verify(EMPTY);
        AUDITORS: dump(EMPTY);
        ADMINS: vacuum(EMPTY);
        ANYONE: check_health(EMPTY);
        ANYONE: get_server_info(EMPTY);
    }

    let lines = include_str!("../../proto/longlog/api/v1/longlog.proto").lines();
    let methods = lines
        .filter_map(|line| Some(line.strip_prefix("  rpc ")?.split_once('(')?.0.to_lowercase()));
    assert_eq!(checked, methods.collect());
}

#[tokio::test]
async fn a_readers_write_is_refused_whatever_it_holds() {
    let served = guarded();
    let mut request = Request::new(AppendRequest::default());
    let bearer = format!("Bearer {}", secret("reader"));
    request.metadata_mut().insert("authorization", bearer.parse().unwrap());
    let status = served.stub().await.append(request).await.unwrap_err();
    assert_eq!(status.code(), Code::PermissionDenied);
}

#[test]
fn plain_http_to_a_server_with_tls_is_pointed_to_https() {
    let own = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let pem = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&pem, own.cert.pem() + &own.signing_key.serialize_pem()).unwrap();
    let served = Served::with(|_, config| config.tls = Some(Tls::new(pem.path(), pem.path())));
    let error = Store::open(format!("http://{}", served.server.address())).unwrap_err();
    assert!(error.to_string().contains("write https://"), "{error}");
}

#[test]
fn listings_hold_only_the_tokens_apps() {
    let served = guarded();
    for app in ["shop", "mail", "bank"] {
        for id in ["1", "2", "3"] {
            served.store.session_or_create((app, "ada", id)).unwrap().begin("run").unwrap();
        }
    }
    let visible = [
        ("reader", &["shop"][..]),
        ("writer", &["mail", "shop"]),
        ("auditor", &["bank", "mail", "shop"]),
    ];
    for (name, apps) in visible {
        let (client, expected) =
            (client(&served, name), apps.iter().flat_map(|app| [*app; 3]).collect::<Vec<_>>());
        let check = |mut listed: Vec<String>| {
            listed.sort();
            assert_eq!(listed, expected, "for {name}");
        };
        check(
            client
                .sessions(SessionQuery::default().page_size(2))
                .map(|found| found.unwrap().key.app)
                .collect(),
        );
        for mut query in [InvocationQuery::default(), InvocationQuery::unfinished()] {
            (query.page_size, query.user) = (2, Some("ada".into()));
            check(client.invocations(query).map(|found| found.unwrap().session.app).collect());
        }
    }

    let mut query = SessionQuery::app("shop");
    query.after = served.store.session_page(&SessionQuery::app("bank").page_size(1)).unwrap().next;
    assert!(matches!(client(&served, "reader").session_page(&query), Err(Error::Invalid { .. })));
}

#[test]
fn a_refusal_names_its_cause() {
    let served = guarded();
    let reason = |error| match error {
        Error::Denied { reason } => reason,
        other => panic!("{other}"),
    };
    assert!(reason(Store::open(served.server.url()).unwrap_err()).contains("LONGLOG_TOKEN"));
    let refused = client(&served, "reader").session_or_create(KEY).unwrap_err();
    assert_eq!(reason(refused), r#"the token "reader" may only read"#);
    assert!(served.store.session(KEY).is_err());
}

#[test]
fn an_address_beyond_loopback_needs_tokens_or_plain_words() {
    // Only the settings are checked here: nothing listens.
    for (address, is_local) in
        [("127.0.0.1:0", true), ("[::1]:0", true), ("0.0.0.0:0", false), ("[::]:0", false)]
    {
        let mut config = Config::default();
        config.listen = address.parse().unwrap();
        assert_eq!(config.check().is_ok(), is_local, "{address}");
        config.allow_anonymous = true;
        config.check().unwrap();
        config.allow_anonymous = false;
        config.tokens.push(Token::new("a", &secret("a"), Apps::All, Access::Read).unwrap());
        config.check().unwrap();
    }
}

fn read_tokens(text: &str) -> longlog::Result<Vec<Token>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text.replace("SECRET", &secret("file"))).unwrap();
    Token::read_all(file.path())
}

#[test]
fn a_token_file_grants_what_it_says() {
    let text = "\u{feff}[{\"name\": \"a\", \"token\": \"SECRET\",\r\n \"apps\": [\"shop\"], \"access\": \"read\"}]\r\n";
    let served = Served::with(|_, config| config.tokens = read_tokens(text).unwrap());
    let client = client(&served, "file");
    client.shared_state("shop", None).unwrap();
    assert!(matches!(client.shared_state("bank", None), Err(Error::Denied { .. })));
    assert!(matches!(client.erase_user("shop", "ada"), Err(Error::Denied { .. })));
}

#[test]
fn a_faulty_token_file_is_refused_without_repeating_a_secret() {
    let faults = [
        ("[]", "there are none"),
        ("", "EOF"),
        (r#"["SECRET"]"#, "line 1 column"),
        (r#"[{"SECRET": "shop"}]"#, "line 1 column"),
        (r#"[{"name": "a", "token": "SECRET", "access": "read"}]"#, "missing field `apps`"),
        (
            r#"[{"name": "a", "token": "SECRET", "apps": ["*"], "access": "read"}]"#,
            "without brackets",
        ),
        (
            r#"[{"name": "a", "token": "SECRET", "apps": "shop", "access": "read"}]"#,
            "a list of names",
        ),
        (r#"[{"name": "a", "token": "short", "apps": "*", "access": "read"}]"#, "16 or more"),
    ];
    for (text, hint) in faults {
        let message = read_tokens(text).unwrap_err().to_string();
        assert!(message.contains(hint) && !message.contains(&secret("file")), "{message}");
    }
}

#[test]
fn a_search_of_the_store_stays_within_the_tokens_apps() {
    let served = guarded();
    for app in ["shop", "mail", "bank"] {
        let session = served.store.session_or_create((app, "ada", "chat")).unwrap();
        session.append(longlog::Event::text("user", "ORD-48213")).unwrap();
    }
    let apps = |name, app| {
        let hits = client(&served, name).search_all(app, &longlog::Search::new("ORD-48213"));
        hits.map(|hits| Vec::from_iter(hits.into_iter().map(|hit| hit.app)).join(" "))
    };
    assert_eq!(apps("reader", None).unwrap(), "shop");
    assert_eq!(apps("writer", None).unwrap(), "mail shop");
    assert_eq!(apps("auditor", None).unwrap(), "bank mail shop");
    assert!(matches!(apps("writer", Some("bank")), Err(Error::Denied { .. })));
}
