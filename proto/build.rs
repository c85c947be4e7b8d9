fn main() -> Result<(), Box<dyn std::error::Error>> {
    const CONTRACT: &str = "toolcell/v1/toolcell.proto";
    println!("cargo:rerun-if-changed={CONTRACT}");
    let descriptors = protox::compile([CONTRACT], ["."])?;
    tonic_prost_build::configure().bytes(".").compile_fds(descriptors)?;
    Ok(())
}
