//! Runs one lab on a real model: `cargo run --release --example lab -- read-note --model local`.
//! The tests run the same labs on a scripted server.

mod read_note;

use clap::{Parser, ValueEnum};

#[derive(Parser)]
struct Cli {
    lab: Lab,
    /// As for `agent`
    #[arg(long, default_value = "local", value_name = "PROVIDER/ID")]
    model: String,
    /// As for `agent`
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
}

#[derive(Clone, ValueEnum)]
enum Lab {
    /// One call and its answer, in exactly two model requests
    ReadNote,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cli = Cli::parse();
    let provider = agent::connect(&cli.model, cli.base_url.as_deref())?;
    match cli.lab {
        Lab::ReadNote => read_note::run(provider).await?,
    }
    println!("All checks passed.");
    Ok(())
}
