//! The `longlog` binary.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    longlog::cli::run(std::env::args_os()).into()
}
