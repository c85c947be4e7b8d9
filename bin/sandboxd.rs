fn main() -> std::process::ExitCode {
    sandboxd::main()
}
