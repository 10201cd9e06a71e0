//! Links the release executable so that a run touches few of its pages, where the linker can.
//! `docs/speed.md` says why.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=hot-code.ld");
    let variable = |name| env::var(name).unwrap_or_default();
    let native_linux = variable("TARGET") == variable("HOST") && cfg!(target_os = "linux");
    if variable("PROFILE") != "release" || !native_linux {
        return;
    }
    let layout = format!("-T{}/hot-code.ld", variable("CARGO_MANIFEST_DIR"));
    for argument in [layout.as_str(), "-Wl,-z,pack-relative-relocs"] {
        if works(argument) == Some(true) {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
}

/// Whether an empty program links with `argument`, and then runs: not every linker or loader takes it.
fn works(argument: &str) -> Option<bool> {
    let program = Path::new(&env::var_os("OUT_DIR")?).join("probe");
    std::fs::write(program.with_extension("rs"), "fn main() {}").ok()?;
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let mut rustc = Command::new(env::var_os("RUSTC")?);
    rustc.args(flags.split_terminator('\x1f')).arg(format!("-Clink-arg={argument}"));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let linked = rustc.arg(program.with_extension("rs")).arg("-o").arg(&program).output().ok()?;
    Some(linked.status.success() && Command::new(program).status().ok()?.success())
}
