fn main() -> std::process::ExitCode {
    agent::command_line()
}
