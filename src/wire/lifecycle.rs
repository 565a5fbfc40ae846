//! Drafts, expiry, and the store as a whole.

use super::{Wire, api};
use crate::format::Row;
use crate::format::key::Key;
use crate::service::lifecycle::{Expired, Expiry, Publication, RecordStats, Stats};
use crate::service::report::{Activity, Problem, Progress, ServerInfo, Verification};

message!(Publication = api::PublishDraftRequest { source, state, replace, expected as expected_last_seq });
message!(Expiry = api::ExpireRequest { default_ttl, abandon_after, dry_run });
message!(Expired = api::Expired { sessions, abandoned, spared, damaged });
message! {
    Stats = api::Stats {
        sessions, payload_bytes, disk_bytes, records, largest, embedded_events, unembedded_events
    }
}
message!(RecordStats = api::RecordStats { kind, count, bytes });

message!(
    Verification = api::Verification { sessions, events, records, problems, unlisted_problems }
);
message!(Problem = api::Problem { session, detail });
message!(Progress = api::Progress { activity, done, total });
enumeration! {
    Activity = api::Activity { CheckingBackup, Copying, Comparing, CheckingRecords, CheckingSessions }
}

scalar!(
    Row = api::Row,
    |(key, value)| api::Row { key: key.as_bytes().to_vec().into(), value: value.clone() },
    |row| Ok((Key::from_bytes(row.key), row.value))
);

message! {
    ServerInfo = api::ServerInfo { version, format, revision, request_max_bytes, resumability, lease }
}
