---@meta host.process
-- Running programs without a shell, signals and the terminal: process.c.
-- However ingot ends, the programs that it is running get SIGTERM.

local process = {}

---@param words string[] the program, which is looked up in $PATH, and its arguments
---@param folder string its working directory
---@param leads_group boolean? its own children then stop with it, but it cannot read the terminal
---@return integer? status 128 plus the number of a signal that killed it
---@return string output the first 16 KiB of its standard output and standard error, or why it did not start
function process.run(words, folder, leads_group) end

---Does not wait. The program keeps ingot's working directory.
---@param words string[]
---@param output string the file that takes its standard output
---@param log string the file that takes its standard error
---@return integer? child
---@return string? reason why it did not start
function process.start(words, output, log) end

---Waits until one of the programs that `start` started ends.
---@return integer child
---@return integer status as of `run`
function process.wait_any() end

---Call it first. From now on, a signal that ends ingot is reported.
function process.catch_signals() end

---From now on, a signal that asks ingot to stop ends only the programs that it is running.
function process.hold_signals() end

---@return boolean whether a signal is being held
function process.is_interrupted() end

---Ends ingot if a signal was held.
function process.release_signals() end

---@return boolean
function process.stderr_is_terminal() end

---@return string
function process.host_name() end

---@return string[] names of the environment's variables
function process.variable_names() end

---@return integer? bytes of `ulimit -f`, unless there is no limit
function process.file_size_limit() end

return process
