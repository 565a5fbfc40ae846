//! Generates Rust from the protobuf definitions, without `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let records = protox::compile(["longlog/record/v1/record.proto"], ["proto"])?;
    prost_build::Config::new().bytes(["."]).btree_map(["."]).compile_fds(records)?;
    Ok(())
}
