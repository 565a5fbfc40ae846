//! A client that has only the .proto, and leaves out whatever it may.

use longlog::Seq;
use prost::Message;
use tonic::{Code, Status};

use crate::support::api::*;
use crate::support::{KEY, Served, converse, session_ref};

fn appending(kind: entry::Kind) -> AppendRequest {
    AppendRequest {
        session: session_ref(KEY),
        entries: vec![Entry { kind: Some(kind) }],
        ..Default::default()
    }
}

fn detail(status: &Status) -> error::Kind {
    let details = tonic_types::Status::decode(status.details()).unwrap().details;
    assert_eq!(details[0].type_url, "type.googleapis.com/longlog.api.v1.Error");
    Error::decode(&*details[0].value).unwrap().kind.unwrap()
}

#[tokio::test]
async fn what_a_request_omits_is_as_the_server_is_set_up() {
    let served = Served::with(|options, _| {
        (options.keep_history, options.context_filter_keep) = (true, 2);
        (options.compaction.compaction_interval, options.compaction.event_retention_size) = (3, 4);
        (options.context_filter_waits, options.meter.default_window) = (false, Some(1000));
    });
    let mut stub = served.stub().await;
    let create =
        CreateSessionRequest { session: session_ref(("shop", "ada", "")), ..Default::default() };
    let info = stub.create_session(create).await.unwrap().into_inner();
    let session = info.key.clone();
    let id = &session.as_ref().unwrap().id;
    assert!(info.keep_history && id.len() == 36 && info.incarnation != 0);
    converse(&served.store.session(("shop", "ada", id)).unwrap(), 0..3);

    let request = GetContextRequest { session: session.clone(), ..Default::default() };
    let context =
        stub.get_context(request).await.unwrap().into_inner().message().await.unwrap().unwrap();
    assert_eq!((context.events.len(), context.usage.unwrap().window), (8, Some(1000)));

    let partly = CompactionPolicy { event_retention_size: Some(0), ..Default::default() };
    for (policy, last_seq) in [(None, 8), (Some(partly), 12)] {
        let planned = stub
            .plan_compaction(PlanCompactionRequest {
                path: None,
                session: session.clone(),
                policy,
                with_text: false,
            })
            .await;
        assert_eq!(planned.unwrap().into_inner().plan.unwrap().last_seq, last_seq);
    }

    let append = AppendRequest {
        session: session.clone(),
        ..appending(entry::Kind::Event(Event::default()))
    };
    assert_eq!(stub.append(append).await.unwrap().get_ref().positions[0].id.len(), 36);
    let before = Some(Point { kind: Some(point::Kind::Seq(13)) });
    let rewind = RewindRequest { session: session.clone(), before, ..Default::default() };
    assert_eq!(stub.rewind(rewind).await.unwrap().get_ref().id.len(), 36);
    stub.fork(ForkRequest { session, ..Default::default() }).await.unwrap();
    let listed = stub.list_sessions(ListSessionsRequest::default()).await.unwrap().into_inner();
    assert_eq!(
        listed.sessions.iter().map(|info| info.key.as_ref().unwrap().id.len()).collect::<Vec<_>>(),
        [36, 36]
    );
}

#[tokio::test]
async fn claimants_without_a_nonce_are_not_taken_for_one() {
    let served = Served::new();
    let session = served.store.session_or_create(KEY).unwrap();
    session.release(&session.begin("run").unwrap()).unwrap();

    let mut stub = served.stub().await;
    let claim = ResumeInvocationRequest {
        session: session_ref(KEY),
        invocation: "run".into(),
        ..Default::default()
    };
    assert_eq!(stub.resume_invocation(claim.clone()).await.unwrap().get_ref().epoch, 2);
    let lost = stub.resume_invocation(claim).await.unwrap_err();
    assert!(matches!(detail(&lost), error::Kind::InvocationStatus(_)));
}

#[tokio::test]
async fn a_server_without_resumability_stores_no_checkpoint_and_says_so_on_resume() {
    let served = Served::with(|options, _| options.resumability = false);
    served.store.session_or_create(KEY).unwrap();
    let mut stub = served.stub().await;
    let step = Some(checkpoint::Step::Began(checkpoint::Began {}));
    let began = entry::Kind::Checkpoint(Checkpoint {
        invocation_id: "run".into(),
        step,
        ..Default::default()
    });
    assert_eq!(stub.append(appending(began)).await.unwrap().get_ref().lease, None);

    let resumed = served.client().session(KEY).unwrap().resume("run");
    assert_eq!(resumed.unwrap_err(), longlog::Error::ResumabilityOff);
}

#[tokio::test]
async fn an_error_has_a_standard_code_and_its_facts_in_a_detail() {
    let served = Served::new();
    served.store.session_or_create(KEY).unwrap();
    let request = AppendRequest {
        expected_last_seq: Some(7),
        ..appending(entry::Kind::Event(Event::default()))
    };
    let status = served.stub().await.append(request).await.unwrap_err();
    assert_eq!(status.code(), Code::Aborted);
    assert_eq!(detail(&status), error::Kind::Conflict(error::Conflict { expected: 7, actual: 0 }));
}

#[tokio::test]
async fn a_malformed_request_names_its_fault_and_changes_nothing() {
    let served = Served::new();
    let session = served.store.session_or_create(KEY).unwrap();
    let mut stub = served.stub().await;
    let setting = |json: &str, remove| {
        let state_delta = vec![StateChange { key: "k".into(), json: json.into(), remove }];
        appending(entry::Kind::Event(Event { state_delta, ..Default::default() }))
    };
    let negative =
        Edit { ttl: Some(prost_types::Duration { seconds: -1, nanos: 0 }), ..Default::default() };
    let live = Some(SessionRef {
        incarnation: session.incarnation().map(|it| it.0),
        ..session_ref(KEY).unwrap()
    });

    let refusals = [
        (stub.append(AppendRequest::default()).await.err(), "session: it is missing"),
        (
            stub.append(setting("plain words", false)).await.err(),
            "entries: state_delta: json: not valid JSON",
        ),
        (stub.append(setting("", false)).await.err(), "not valid JSON"),
        (stub.append(setting("1", true)).await.err(), "both set and removed"),
        (
            stub.append(appending(entry::Kind::Checkpoint(Checkpoint::default()))).await.err(),
            "step: it is missing",
        ),
        (
            stub.rewind(RewindRequest { session: session_ref(KEY), ..Default::default() })
                .await
                .err(),
            "before: it is missing",
        ),
        (
            stub.edit_session(EditSessionRequest {
                session: session_ref(KEY),
                edit: Some(negative),
            })
            .await
            .err(),
            "ttl: it is negative",
        ),
        (
            stub.erase(EraseRequest { app: KEY.0.into(), user: KEY.1.into(), subject: None })
                .await
                .err(),
            "whole_user",
        ),
        (
            stub.discard_draft(SessionRequest { session: session_ref(KEY) }).await.err(),
            "incarnation",
        ),
    ];
    for (status, fault) in refusals {
        let status = status.unwrap();
        assert!(
            status.code() == Code::InvalidArgument && status.message().contains(fault),
            "{status}"
        );
    }
    assert!(!stub.discard_draft(SessionRequest { session: live }).await.unwrap().get_ref().existed);
    assert_eq!(session.info().unwrap().last_seq, Seq(0));
}
