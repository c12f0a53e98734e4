-- The weights as bytes, for the side file and the hash, and as C.
local dtypes = require("ir.dtypes")
local evaluator = require("evaluator")
local host = require("host")
local tensor = require("ir.tensor")

local weights = {}

---What follows the weights in their file, and ties it to one C file. An assembler can check only a length.
---@alias WeightsStamp { digest: string, text: string }

local DIGEST_DIGITS, LENGTH_DIGITS = 32, 3

---@param sha256 string
---@return WeightsStamp
local function stamp_of(sha256)
  local digest, padding = sha256:sub(1, DIGEST_DIGITS), tonumber(sha256:sub(-LENGTH_DIGITS), 16)
  return { digest = digest, text = digest .. (" "):rep(padding) }
end

---@param constant Tensor
---@return Buffer
local function data_of(constant)
  return constant.data or assert(constant.pack)()
end

---Only one packed tensor exists at a time, which keeps the generator's memory near the model's size.
---The last chunk is the stamp, which this notes in the program's plan.
---@param program Program
---@return fun(): string|Buffer|nil
function weights.chunks(program)
  return coroutine.wrap(function()
    local written, hasher = 0, host.hasher()
    for _, entry in ipairs(program.weights.entries) do
      for _, chunk in ipairs({ ("\0"):rep(entry.offset - written), data_of(entry.tensor) }) do
        hasher:update(chunk)
        coroutine.yield(chunk)
      end
      written = entry.offset + tensor.bytes(entry.tensor)
    end
    if written > 0 or program.weights.mode == "external" then
      program.weights.stamp = stamp_of(hasher:hex())
      coroutine.yield(program.weights.stamp.text)
    end
  end)
end

---@param program Program whose weights have been written
---@return table|false what the templates need to know of NAME.weights, if the C reads it
function weights.file(program)
  local plan = program.weights
  return plan.mode ~= "inline"
      and plan.stamp
      and {
        digest = plan.stamp.digest,
        stamp_start = plan.bytes,
        bytes = plan.bytes + #plan.stamp.text,
        is_large = plan.is_large,
        is_external = plan.mode == "external",
      }
    or false
end

---@param constant Tensor
---@return string its elements as C
function weights.literals(constant)
  return constant.listing and constant.listing()
    or evaluator.literals(data_of(constant), dtypes[constant.dtype].plain)
end

return weights
