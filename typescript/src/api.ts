/** What `buf generate` makes of the .proto. */

export * from "./generated/longlog/api/v1/longlog_pb.js";
