require("node:assert").equal(require("./package.json").name, "app");
console.log("app: 1 test passed");
