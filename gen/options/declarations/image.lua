-- The settings of an image deployment: a description's `image` section, and the flags that adjust it.
local errors = require("base.errors")
local list = require("base.list")
local parse_labels = require("options.labels")
local parsers = require("options.parsers")
local paths = require("base.paths")
local section = require("options.image_section")
local user_file = require("base.text.user_file")

---@class ImageFlags
---@field image ImageSection? with --cut_at, it has no class_map and no top_k
---@field channel_order string?
---@field no_codecs boolean

local settings = {}

---@type Setting[]
settings.declarations = {
  {
    name = "channel_order",
    argument = "ORDER",
    help = "The order in which an image model's network sees the channels: rgb or bgr. "
      .. "Default: the description's, else rgb.",
    parse = parsers.one_of(section.CHANNEL_ORDERS),
    decides_graph = true,
  },
  {
    name = "no_codecs",
    help = "Leave PNG and JPEG, and their libraries, out of an image model's binary.",
    only = { "build", "verify", "tune", "ab" },
  },
}

---@param written JsonValue the section
---@param image ImageSection
---@param folder string the description's
---@param record SettingsRecord
local function load_labels(written, image, folder, record)
  local path = image.top_k.labels --[[@as string]]
  -- The file's text goes into the build, so a description from elsewhere must not pick just any.
  if not paths.stays_inside(path) then
    written:fail("the labels %q lie outside the description's folder; copy them there", path)
  end
  local parsed =
    errors.within(written:place() .. ": labels", user_file.read, folder .. "/" .. path, parse_labels)
  image.top_k.labels, image.labels_file = parsed.entries, parsed.source
  record.labels = { value = parsed.source, source = "description" }
end

---@param values Settings
---@param record SettingsRecord
---@return ImageSection?
function settings.combine(values, record)
  local description = values.description
  local entries = description and description.entries or {}
  local written = description and (list.named(entries, values.entry) or description.members).image
  if not (description and written) then
    if list.find(entries, function(entry)
      return entry.image ~= nil
    end) then
      return nil
    elseif values.channel_order then
      errors.input(
        "--channel_order: the model takes no images; drop it, or describe the model with an 'image' section "
          .. "(docs/descriptions.md)"
      )
    elseif values.no_codecs then
      errors.notice("--no_codecs changes nothing: the model takes no images, so its binary has no codecs")
    end
    return nil
  end
  local image = section.read(written)
  record.channel_order = record.channel_order
    or { value = image.channel_order or "rgb", source = image.channel_order and "description" or "default" }
  image.channel_order = record.channel_order.value
  if #values.cut_at > 0 then
    image.class_map, image.top_k = nil, nil
  elseif image.top_k and type(image.top_k.labels) == "string" then
    load_labels(written, image, description.folder, record)
  end
  return image
end

return settings
