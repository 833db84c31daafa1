fn main() -> std::process::ExitCode {
    toolgated::service::main()
}
