fn main() -> std::process::ExitCode {
    sandboxd_launcher::main::<sandboxd_jq::Engine>()
}
