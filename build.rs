//! Generates Rust from the protobuf definitions, without `protoc`.

type Result = std::result::Result<(), Box<dyn std::error::Error>>;

fn main() -> Result {
    println!("cargo::rerun-if-changed=proto");
    config().compile_fds(protox::compile(["longlog/record/v1/record.proto"], ["proto"])?)?;
    #[cfg(feature = "client")]
    api()?;
    Ok(())
}

fn config() -> prost_build::Config {
    let mut config = prost_build::Config::new();
    config.bytes(["."]).btree_map(["."]);
    config
}

#[cfg(feature = "client")]
fn api() -> Result {
    use prost::Message;

    let api = protox::compile(["longlog/api/v1/longlog.proto"], ["proto"])?;
    let out = std::path::PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out.join("longlog.api.v1.descriptors"), api.encode_to_vec())?;

    // The crate calls and serves by its own table. The tests use these, as a stranger would.
    let stubs = tonic_prost_build::configure().build_server(false);
    Ok(config().service_generator(stubs.service_generator()).compile_fds(api)?)
}
