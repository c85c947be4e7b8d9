console.log("hello from greeter");
