// In the bundle, the generated API depends on this empty file in place of protovalidate's schema.
// Decoding that schema is a tenth of a command's time, and only validation and reflection need it, which import their own.
import { create, createFileRegistry } from "@bufbuild/protobuf";
import { FileDescriptorProtoSchema } from "@bufbuild/protobuf/wkt";

const name = "buf/validate/validate.proto";
const empty = create(FileDescriptorProtoSchema, { name, package: "buf.validate" });

export const file_buf_validate_validate = createFileRegistry(empty, () => undefined).getFile(name);
