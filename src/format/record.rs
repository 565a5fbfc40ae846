//! The stored messages, generated from `proto/longlog/record/v1`.

include!(concat!(env!("OUT_DIR"), "/longlog.record.v1.rs"));
