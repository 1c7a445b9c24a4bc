#[global_allocator]
static ALLOCATOR: supervisor::Allocator = supervisor::Allocator;

fn main() -> std::process::ExitCode {
    supervisor::main()
}
