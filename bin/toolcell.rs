fn main() -> std::process::ExitCode {
    toolcell_front::main()
}
