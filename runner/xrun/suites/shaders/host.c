/* Runs array cases on one compute shader. The harness reads and reports the cases, and this file adds the Vulkan side.
 *
 *   host                     describes the device, as NAME=VALUE lines
 *   host INPUTS TOKEN ...    runs cases; see harness.c
 *
 * The environment says the rest. A list has spaces between its items, and commas between an item's numbers.
 *
 *   XRUN_VK_LOADER, XRUN_VK_DRIVER    libraries to use in place of the system's
 *   XRUN_VK_LAYER                     the library of the validation layer, which turns it on
 *   XRUN_VK_DEVICE                    a glob for the device's name
 *   XRUN_VK_SUBGROUP                  the number of lanes to ask for
 *   XRUN_VK_EXTENSIONS                the extensions to enable
 *   XRUN_VK_FEATURES                  TYPE,COUNT for each structure of features to describe or to enable
 *   XRUN_VK_SHADER, XRUN_VK_ENTRY     the SPIR-V file and its entry point
 *   XRUN_VK_BUFFERS                   BINDING,ELEMENT,TYPE,FORMAT,SIZE for each array, then for each block of scalars
 *   XRUN_VK_SCALARS                   BUFFER,OFFSET,FAMILY,SIZE for each scalar; buffer -1 is the push constants
 *   XRUN_VK_WATCH                     is set if watch_loops.awk has been applied to the shader
 */
#define main run_cases
#include "harness.c"
#undef main

#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <vulkan/vulkan_core.h>

enum { REFUSED = 1, INVALID = 3, LOOPS_CUT = 4 }; /* exit statuses, which running.py knows too */
enum { MARGIN = 1 << 14, MAX_STRUCTURES = 256, MAX_FEATURES = 126, MAX_PUSH = 4096, MAX_DEVICES = 64 };

#define FUNCTIONS(X) \
    X(EnumeratePhysicalDevices) X(EnumerateDeviceExtensionProperties) X(GetPhysicalDeviceProperties) \
    X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceFeatures2) X(GetPhysicalDeviceMemoryProperties) \
    X(GetPhysicalDeviceQueueFamilyProperties) X(CreateDevice) X(GetDeviceQueue) X(CreateShaderModule) \
    X(CreateDescriptorSetLayout) X(CreatePipelineLayout) X(CreateComputePipelines) X(CreateDescriptorPool) \
    X(AllocateDescriptorSets) X(UpdateDescriptorSets) X(CreateCommandPool) X(AllocateCommandBuffers) \
    X(ResetCommandPool) X(BeginCommandBuffer) X(EndCommandBuffer) X(CmdBindPipeline) X(CmdBindDescriptorSets) \
    X(CmdPushConstants) X(CmdDispatch) X(CmdPipelineBarrier) X(QueueSubmit) X(QueueWaitIdle) X(CreateBuffer) \
    X(DestroyBuffer) X(CreateBufferView) X(DestroyBufferView) X(GetBufferMemoryRequirements) X(AllocateMemory) \
    X(FreeMemory) X(BindBufferMemory) X(MapMemory)
#define DECLARE(name) static PFN_vk##name vk##name;
FUNCTIONS(DECLARE)
#define TYPE(name) .sType = VK_STRUCTURE_TYPE_##name

static VkPhysicalDevice physical;
static VkPhysicalDeviceVulkan13Properties properties13 = {TYPE(PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES)};
static VkPhysicalDeviceVulkan12Properties properties12 = {TYPE(PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES)};
static VkPhysicalDeviceVulkan11Properties properties11 = {TYPE(PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES), &properties12};
static VkPhysicalDeviceProperties2 properties = {TYPE(PHYSICAL_DEVICE_PROPERTIES_2), &properties11};
static VkDevice device;
static VkQueue queue;
static VkPipelineLayout layout;
static VkPipeline pipeline;
static VkDescriptorSet sets[2];
static VkCommandPool pool;
static VkCommandBuffer commands;

/* Every structure of features has this form, so none has to be known by name. The first is VkPhysicalDeviceFeatures2. */
static struct { VkStructureType type; void *next; VkBool32 has[MAX_FEATURES]; } features[MAX_STRUCTURES];
static long structures[MAX_STRUCTURES][2];
static size_t structure_count;

static struct buffer {
    struct { long binding, element, type, format, size; } is; /* the binding is -1 for an argument that is None */
    VkBuffer handle;
    VkBufferView view;
    VkDeviceMemory memory;
    unsigned char *data;
    size_t room;
} buffers[2 * MAX_ARGS], watch = {.is.type = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER};
static struct scalar { long buffer, offset, family, size; } scalar_places[MAX_ARGS];
static size_t buffer_count, scalar_count;
static uint32_t set_count = 1, push_size;
static unsigned char push[MAX_PUSH];

static void end_with(int status, const char *format, ...) {
    va_list values;
    va_start(values, format);
    fputs(status == GAVE_UP ? "xrun-cannot: " : "", stderr);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    fflush(NULL);
    _exit(status);
}

static void check(VkResult result, const char *what) {
    if (result == VK_ERROR_DEVICE_LOST) fputs("the device was lost\n", stderr), abort();
    if (result < 0) end_with(GAVE_UP, "Vulkan cannot %s (VkResult %d)", what, result);
}

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Reads a list whose items have `width` numbers each, and returns the number of items. */
static size_t read_numbers(const char *name, long *numbers, size_t width, size_t most) {
    size_t count = 0;
    for (char *at = getenv(name); at && *at && count < width * most; at += *at != 0) numbers[count++] = strtol(at, &at, 10);
    return count / width;
}

/* The device ------------------------------------------------------------------------------------------------------ */

static VkBool32 on_report(VkDebugUtilsMessageSeverityFlagBitsEXT severity, VkDebugUtilsMessageTypeFlagsEXT type,
                          const VkDebugUtilsMessengerCallbackDataEXT *report, void *unused) {
    end_with(INVALID, "validation layer: %s", report->pMessage);
    return VK_FALSE;
}

/* The loader learns of a library only from a manifest, and those in packages name the installed one. */
static void write_manifest(const char *path, const char *before, const char *library, const char *after) {
    FILE *file = fopen(path, "w");
    if (!file) give_up("write a manifest for the Vulkan loader");
    fprintf(file, "{\"file_format_version\": \"1.0.0\", %s \"api_version\": \"1.3.0\", \"library_path\": \"", before);
    for (; *library; library++) fprintf(file, strchr("\"\\", *library) ? "\\%c" : "%c", *library);
    fprintf(file, "\"%s}}\n", after);
    fclose(file);
}

static VkInstance create_instance(void) {
    const char *loader = setting("XRUN_VK_LOADER"), *driver = setting("XRUN_VK_DRIVER"), *layer = setting("XRUN_VK_LAYER");
    char folder[] = "./vulkan.XXXXXX", driver_file[64], layer_file[64];
    if (!mkdtemp(folder)) give_up("make a folder");
    sprintf(driver_file, "%s/driver.json", folder), sprintf(layer_file, "%s/layer.json", folder);
    if (driver) {
        write_manifest(driver_file, "\"ICD\": {", driver, "");
        setenv("VK_DRIVER_FILES", driver_file, 1), setenv("VK_ICD_FILENAMES", driver_file, 1);
    }
    if (layer) {
        write_manifest(layer_file, "\"layer\": {\"name\": \"VK_LAYER_KHRONOS_validation\", \"type\": \"GLOBAL\",", layer,
                       ", \"implementation_version\": \"1\", \"description\": \"validation\"");
        setenv("VK_LAYER_PATH", folder, 1);
        setenv("VK_LAYER_ENABLES", "VK_VALIDATION_FEATURE_ENABLE_GPU_ASSISTED_EXT", 1);
    }
    void *library = dlopen(loader ? loader : "libvulkan.so.1", RTLD_NOW);
    if (!library) end_with(GAVE_UP, "the Vulkan loader does not load: %s", dlerror());
    if (driver && !dlopen(driver, RTLD_NOW)) end_with(GAVE_UP, "the driver does not load: %s", dlerror());
    if (layer && !dlopen(layer, RTLD_NOW)) end_with(GAVE_UP, "the validation layer does not load: %s", dlerror());
    PFN_vkGetInstanceProcAddr find = (PFN_vkGetInstanceProcAddr)dlsym(library, "vkGetInstanceProcAddr");
    VkApplicationInfo application = {TYPE(APPLICATION_INFO), .pApplicationName = "xrun", .apiVersion = VK_API_VERSION_1_3};
    VkInstanceCreateInfo wanted = {TYPE(INSTANCE_CREATE_INFO), .pApplicationInfo = &application,
        .enabledLayerCount = !!layer, .ppEnabledLayerNames = (const char *[]){"VK_LAYER_KHRONOS_validation"},
        .enabledExtensionCount = !!layer, .ppEnabledExtensionNames = (const char *[]){"VK_EXT_debug_utils"}};
    VkInstance instance;
    VkResult result = ((PFN_vkCreateInstance)find(NULL, "vkCreateInstance"))(&wanted, NULL, &instance);
    unlink(driver_file), unlink(layer_file), rmdir(folder);
    if (result == VK_ERROR_INCOMPATIBLE_DRIVER) end_with(GAVE_UP, "this machine has no Vulkan driver that works");
    check(result, "start");
#define FIND(name) vk##name = (PFN_vk##name)find(instance, "vk" #name);
    FUNCTIONS(FIND)
    if (layer) {
        VkDebugUtilsMessengerEXT messenger;
        VkDebugUtilsMessengerCreateInfoEXT reports = {TYPE(DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT),
            .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
            .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT, .pfnUserCallback = on_report};
        PFN_vkCreateDebugUtilsMessengerEXT listen = (PFN_vkCreateDebugUtilsMessengerEXT)find(instance, "vkCreateDebugUtilsMessengerEXT");
        check(listen(instance, &reports, NULL, &messenger), "listen to the validation layer");
    }
    return instance;
}

static void choose_device(VkInstance instance) {
    const char *glob = setting("XRUN_VK_DEVICE") ? setting("XRUN_VK_DEVICE") : "*";
    VkPhysicalDeviceProperties *own = &properties.properties;
    VkPhysicalDevice all[MAX_DEVICES];
    uint32_t count = MAX_DEVICES;
    char names[MAX_DEVICES * (VK_MAX_PHYSICAL_DEVICE_NAME_SIZE + 4)] = "";
    if (vkEnumeratePhysicalDevices(instance, &count, all) < 0) count = 0;
    for (uint32_t i = 0; i < count && !physical; i++) {
        vkGetPhysicalDeviceProperties(all[i], own);
        if (!strcmp(glob, own->deviceName) || !fnmatch(glob, own->deviceName, FNM_CASEFOLD)) physical = all[i];
        sprintf(strchr(names, 0), "%s'%s'", i ? ", " : "", own->deviceName);
    }
    if (!physical) end_with(GAVE_UP, "no Vulkan device matches '%s'. This machine has %s", glob, count ? names : "none");
    if (own->apiVersion < VK_API_VERSION_1_2) end_with(GAVE_UP, "%s is older than Vulkan 1.2", own->deviceName);
    if (own->apiVersion >= VK_API_VERSION_1_3) properties12.pNext = &properties13;
    vkGetPhysicalDeviceProperties2(physical, &properties);
    structure_count = read_numbers("XRUN_VK_FEATURES", *structures, 2, MAX_STRUCTURES);
    features[0].type = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2;
    for (size_t i = 1; i < structure_count; i++) features[i].type = structures[i][0], features[i - 1].next = &features[i];
    vkGetPhysicalDeviceFeatures2(physical, (VkPhysicalDeviceFeatures2 *)features);
}

static void describe_device(void) {
    const VkPhysicalDeviceProperties *own = &properties.properties;
    static VkExtensionProperties extensions[2048];
    uint32_t count = sizeof extensions / sizeof *extensions;
    printf("device=%s\ndriver=%s\ndriver_version=%s\n", own->deviceName, properties12.driverName, properties12.driverInfo);
    printf("version=%u.%u\n", VK_API_VERSION_MAJOR(own->apiVersion), VK_API_VERSION_MINOR(own->apiVersion));
    printf("software=%d\n", own->deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU);
    check(vkEnumerateDeviceExtensionProperties(physical, NULL, &count, extensions), "list the device's extensions");
    for (uint32_t i = 0; i < count; i++) printf("extension=%s\n", extensions[i].extensionName);
    for (size_t i = 0; i < structure_count; i++) {
        printf("features=");
        for (long at = 0; at < structures[i][1]; at++) putchar(features[i].has[at] ? '1' : '0');
        putchar('\n');
    }
#define NUMBER(from, name) printf("number=" #name " %u\n", (unsigned)from.name);
#define AXES(name) NUMBER(own->limits, name[0]) NUMBER(own->limits, name[1]) NUMBER(own->limits, name[2])
#define FLOATS(name) NUMBER(properties12, name##16) NUMBER(properties12, name##32) NUMBER(properties12, name##64)
    NUMBER(properties11, subgroupSupportedOperations)
    FLOATS(shaderDenormPreserveFloat) FLOATS(shaderDenormFlushToZeroFloat) FLOATS(shaderSignedZeroInfNanPreserveFloat)
    FLOATS(shaderRoundingModeRTEFloat) FLOATS(shaderRoundingModeRTZFloat)
    AXES(maxComputeWorkGroupCount) AXES(maxComputeWorkGroupSize)
    NUMBER(own->limits, maxComputeWorkGroupInvocations) NUMBER(own->limits, maxComputeSharedMemorySize)
    NUMBER(own->limits, maxPushConstantsSize) NUMBER(own->limits, maxPerStageDescriptorStorageBuffers)
    NUMBER(own->limits, maxStorageBufferRange) NUMBER(own->limits, maxUniformBufferRange)
    puts("end=");
}

static void create_device(void) {
    VkQueueFamilyProperties families[64];
    uint32_t count = 64, family = 0, extension_count = 0;
    vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, families);
    while (family < count && !(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT)) family++;
    if (family == count) end_with(GAVE_UP, "the device has no queue for compute shaders");
    const char *extensions[256];
    char *list = strdup(setting("XRUN_VK_EXTENSIONS") ? setting("XRUN_VK_EXTENSIONS") : "");
    for (char *name = strtok(list, " "); name && extension_count < 256; name = strtok(NULL, " ")) extensions[extension_count++] = name;
    /* All that the device has is enabled, except the feature that would make an overrun harmless and so hide it. */
    ((VkPhysicalDeviceFeatures2 *)features)->features.robustBufferAccess = VK_FALSE;
    VkDeviceQueueCreateInfo queues = {TYPE(DEVICE_QUEUE_CREATE_INFO), .queueFamilyIndex = family, .queueCount = 1,
        .pQueuePriorities = (float[]){1}};
    VkDeviceCreateInfo wanted = {TYPE(DEVICE_CREATE_INFO), features, .queueCreateInfoCount = 1, .pQueueCreateInfos = &queues,
        .enabledExtensionCount = extension_count, .ppEnabledExtensionNames = extensions};
    check(vkCreateDevice(physical, &wanted, NULL, &device), "open the device");
    vkGetDeviceQueue(device, family, 0, &queue);
    VkCommandPoolCreateInfo for_pool = {TYPE(COMMAND_POOL_CREATE_INFO), .queueFamilyIndex = family};
    check(vkCreateCommandPool(device, &for_pool, NULL, &pool), "make a command pool");
    VkCommandBufferAllocateInfo one = {TYPE(COMMAND_BUFFER_ALLOCATE_INFO), .commandPool = pool, .commandBufferCount = 1};
    check(vkAllocateCommandBuffers(device, &one, &commands), "make a command buffer");
}

/* The pipeline ---------------------------------------------------------------------------------------------------- */

static VkDescriptorSetLayout create_set(const struct buffer *members, size_t count, VkDescriptorSet *set) {
    VkDescriptorSetLayoutBinding bindings[2 * MAX_ARGS];
    VkDescriptorPoolSize sizes[2 * MAX_ARGS + 1] = {{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1}};
    uint32_t used = 0, size_count = 1;
    for (const struct buffer *each = members; each < members + count; each++) {
        if (each->is.binding < 0) continue;
        if (each->is.element) bindings[used - 1].descriptorCount++;
        else bindings[used++] = (VkDescriptorSetLayoutBinding){each->is.binding, each->is.type, 1, VK_SHADER_STAGE_COMPUTE_BIT};
        sizes[size_count++] = (VkDescriptorPoolSize){each->is.type, 1};
    }
    VkDescriptorSetLayout made;
    VkDescriptorPool from;
    VkDescriptorSetLayoutCreateInfo for_layout = {TYPE(DESCRIPTOR_SET_LAYOUT_CREATE_INFO), .bindingCount = used, .pBindings = bindings};
    VkDescriptorPoolCreateInfo for_pool = {TYPE(DESCRIPTOR_POOL_CREATE_INFO), .maxSets = 1, .poolSizeCount = size_count, .pPoolSizes = sizes};
    check(vkCreateDescriptorSetLayout(device, &for_layout, NULL, &made), "lay out the bindings");
    check(vkCreateDescriptorPool(device, &for_pool, NULL, &from), "make a descriptor pool");
    VkDescriptorSetAllocateInfo one = {TYPE(DESCRIPTOR_SET_ALLOCATE_INFO), NULL, from, 1, &made};
    check(vkAllocateDescriptorSets(device, &one, set), "make a descriptor set");
    return made;
}

static void create_layout(void) {
    long numbers[2 * MAX_ARGS][5];
    buffer_count = read_numbers("XRUN_VK_BUFFERS", *numbers, 5, 2 * MAX_ARGS);
    for (size_t i = 0; i < buffer_count; i++) memcpy(&buffers[i].is, numbers[i], sizeof buffers[i].is);
    scalar_count = read_numbers("XRUN_VK_SCALARS", (long *)scalar_places, 4, MAX_ARGS);
    for (const struct scalar *each = scalar_places; each < scalar_places + scalar_count; each++)
        if (each->buffer < 0 && each->offset + each->size > push_size) push_size = (each->offset + each->size + 3) / 4 * 4;
    if (push_size > MAX_PUSH) end_with(GAVE_UP, "the push constants take more than %d bytes", MAX_PUSH);
    VkDescriptorSetLayout layouts[2] = {create_set(buffers, buffer_count, &sets[0])};
    if (setting("XRUN_VK_WATCH")) layouts[set_count++] = create_set(&watch, 1, &sets[1]);
    VkPipelineLayoutCreateInfo wanted = {TYPE(PIPELINE_LAYOUT_CREATE_INFO), .setLayoutCount = set_count, .pSetLayouts = layouts,
        .pushConstantRangeCount = push_size > 0, .pPushConstantRanges = &(VkPushConstantRange){VK_SHADER_STAGE_COMPUTE_BIT, 0, push_size}};
    check(vkCreatePipelineLayout(device, &wanted, NULL, &layout), "lay out the pipeline");
}

static void create_pipeline(void) {
    int file = open(setting("XRUN_VK_SHADER") ? setting("XRUN_VK_SHADER") : "", O_RDONLY);
    off_t size = lseek(file, 0, SEEK_END);
    uint32_t *code = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    if (code == MAP_FAILED) give_up("read the shader");
    if (*code != 0x07230203) /* SPIR-V's first word, which shows a file from a machine of the other byte order */
        for (off_t i = 0; i < size / 4; i++) code[i] = __builtin_bswap32(code[i]);
    VkComputePipelineCreateInfo wanted = {TYPE(COMPUTE_PIPELINE_CREATE_INFO), .layout = layout, .stage = {
        TYPE(PIPELINE_SHADER_STAGE_CREATE_INFO), .stage = VK_SHADER_STAGE_COMPUTE_BIT, .pName = getenv("XRUN_VK_ENTRY")}};
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo width = {TYPE(PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO),
        .requiredSubgroupSize = setting("XRUN_VK_SUBGROUP") ? atoi(setting("XRUN_VK_SUBGROUP")) : 0};
    uint32_t least = properties13.minSubgroupSize, most = properties13.maxSubgroupSize;
    if (least < most && least <= width.requiredSubgroupSize && width.requiredSubgroupSize <= most &&
        properties13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT)
        wanted.stage.pNext = &width;
    VkShaderModuleCreateInfo source = {TYPE(SHADER_MODULE_CREATE_INFO), .codeSize = size, .pCode = code};
    VkResult result = vkCreateShaderModule(device, &source, NULL, &wanted.stage.module);
    if (result == VK_SUCCESS) result = vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &wanted, NULL, &pipeline);
    if (result != VK_SUCCESS) end_with(REFUSED, "error: the driver refuses the shader (VkResult %d)", result);
}

/* Cases ----------------------------------------------------------------------------------------------------------- */

static void make_room(struct buffer *buffer, VkMemoryRequirements needs) {
    if (needs.size + MARGIN <= buffer->room) return;
    vkFreeMemory(device, buffer->memory, NULL);
    VkPhysicalDeviceMemoryProperties memory;
    vkGetPhysicalDeviceMemoryProperties(physical, &memory);
    /* Vulkan promises that a buffer can have memory of this kind. */
    const VkMemoryPropertyFlags shared = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    uint32_t type = 0;
    while (!(needs.memoryTypeBits >> type & 1) || (memory.memoryTypes[type].propertyFlags & shared) != shared) type++;
    VkMemoryAllocateInfo allocation = {TYPE(MEMORY_ALLOCATE_INFO), NULL, buffer->room = needs.size + MARGIN, type};
    check(vkAllocateMemory(device, &allocation, NULL, &buffer->memory), "get memory for a buffer");
    check(vkMapMemory(device, buffer->memory, 0, VK_WHOLE_SIZE, 0, (void **)&buffer->data), "map a buffer");
}

/* Binds a buffer of exactly `size` bytes, with canaries in the memory behind it. Binding part of a larger buffer would
 * not do, since the validation layer checked against the whole buffer until 2024. An empty array gets one byte, which
 * is the least that Vulkan allows. */
static void bind(struct buffer *buffer, size_t size, VkDescriptorSet set) {
    vkDestroyBufferView(device, buffer->view, NULL);
    vkDestroyBuffer(device, buffer->handle, NULL);
    VkBufferCreateInfo wanted = {TYPE(BUFFER_CREATE_INFO), .size = size ? size : 1,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                 VK_BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT};
    /* The layer counts the padding after a matrix's last row. fitting.py has checked a uniform buffer's size. */
    if (buffer->is.type == VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER) wanted.size = (wanted.size + 15) / 16 * 16;
    VkMemoryRequirements needs;
    check(vkCreateBuffer(device, &wanted, NULL, &buffer->handle), "make a buffer");
    vkGetBufferMemoryRequirements(device, buffer->handle, &needs);
    make_room(buffer, needs);
    check(vkBindBufferMemory(device, buffer->handle, buffer->memory, 0), "give a buffer its memory");
    memset(buffer->data + size, CANARY, MARGIN);
    VkBufferViewCreateInfo texels = {TYPE(BUFFER_VIEW_CREATE_INFO), .buffer = buffer->handle, .format = buffer->is.format, .range = size};
    if (buffer->is.format) check(vkCreateBufferView(device, &texels, NULL, &buffer->view), "make a typed view of a buffer");
    VkWriteDescriptorSet write = {TYPE(WRITE_DESCRIPTOR_SET), NULL, set, buffer->is.binding, buffer->is.element, 1, buffer->is.type,
        .pBufferInfo = &(VkDescriptorBufferInfo){buffer->handle, 0, wanted.size}, .pTexelBufferView = &buffer->view};
    vkUpdateDescriptorSets(device, 1, &write, 0, NULL);
}

/* Converts a scalar to the type that the shader declares. fitting.py has checked that the value fits. */
static void store_scalar(const struct arg *arg, const void *from, const struct scalar *place) {
    union { uint8_t u1; uint16_t u2; uint32_t u4; uint64_t u8; int8_t s1; int16_t s2; int32_t s4; int64_t s8; float f4; double f8; } in, out;
    const size_t size = arg->is.size;
    memcpy(&in, from, size);
    int64_t whole = size == 1 ? in.s1 : size == 2 ? in.s2 : size == 4 ? in.s4 : in.s8;
    double real = whole;
    if (arg->is.family == UNSIGNED) real = (uint64_t)(whole &= UINT64_MAX >> (64 - 8 * size));
    if (arg->is.family == FLOATING) real = size == 4 ? in.f4 : in.f8;
    if (arg->is.family == FLOATING && place->family != FLOATING) whole = real < 0 ? (int64_t)real : (int64_t)(uint64_t)real;
    if (arg->is.family == place->family && size == place->size) out = in; /* a NaN keeps its bits */
    else if (place->family == FLOATING && place->size == 4) out.f4 = real;
    else if (place->family == FLOATING && place->size == 8) out.f8 = real;
    else if (place->size == 1) out.s1 = whole;
    else if (place->size == 2) out.s2 = whole;
    else if (place->size == 4) out.s4 = whole;
    else out.s8 = whole;
    memcpy((place->buffer < 0 ? push : buffers[place->buffer].data) + place->offset, &out, place->size);
}

static void submit(void) {
    VkCommandBufferBeginInfo once = {TYPE(COMMAND_BUFFER_BEGIN_INFO), .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    VkMemoryBarrier written = {TYPE(MEMORY_BARRIER), NULL, VK_ACCESS_SHADER_WRITE_BIT, VK_ACCESS_HOST_READ_BIT};
    check(vkBeginCommandBuffer(commands, &once), "record commands");
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, set_count, sets, 0, NULL);
    if (push_size) vkCmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, push_size, push);
    vkCmdDispatch(commands, header.groups[0], header.groups[1], header.groups[2]);
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &written, 0, NULL, 0, NULL);
    check(vkEndCommandBuffer(commands), "record commands");
    VkSubmitInfo work = {TYPE(SUBMIT_INFO), .commandBufferCount = 1, .pCommandBuffers = &commands};
    check(vkQueueSubmit(queue, 1, &work, VK_NULL_HANDLE), "start the shader");
    check(vkQueueWaitIdle(queue), "wait for the shader"); /* xrun ends the process at the case's time limit */
    check(vkResetCommandPool(device, pool, 0), "reuse its commands");
}

/* In a sweep over a scalar, each call has its own lane of an output. */
static size_t size_of(const struct arg *arg) { return arg->is.kind == OUT ? arg->is.size / header.lanes : arg->is.size; }

static void dispatch(void **values) {
    struct buffer *of_argument[MAX_ARGS] = {0}, *next = buffers;
    const struct scalar *place = scalar_places;
    for (struct buffer *block = buffers; block < buffers + buffer_count; block++)
        if (block->is.size) bind(block, block->is.size, sets[0]), memset(block->data, 0, block->is.size);
    for (size_t i = 0; i < header.args; i++) {
        if (args[i].is.kind == SCALAR) store_scalar(&args[i], values[i], place++);
        else if (next++->is.binding >= 0) of_argument[i] = next - 1;
        if (!of_argument[i]) continue;
        bind(of_argument[i], size_of(&args[i]), sets[0]);
        memcpy(of_argument[i]->data, values[i], size_of(&args[i]));
    }
    if (set_count > 1) bind(&watch, 8, sets[1]), memcpy(watch.data, (uint32_t[]){2, 0}, 8);
    submit();
    if (set_count > 1 && ((uint32_t *)watch.data)[1]) end_with(LOOPS_CUT, "the driver cut the shader's loops short");
    for (size_t i = 0; i < header.args; i++) {
        if (!of_argument[i]) continue;
        const size_t size = size_of(&args[i]);
        const unsigned char *data = of_argument[i]->data, *margin = data + size;
        if (*margin != CANARY || memcmp(margin, margin + 1, MARGIN - 1)) {
            while (*margin == CANARY) margin++;
            end_at_stray_write(i, margin - data);
        }
        if (is_output(&args[i])) memcpy(values[i], data, size);
    }
}

/* lavapipe compiles a shader at its first dispatch, which can take minutes. A dispatch of no workgroups keeps that
 * out of the first case's time. */
static void warm_up(void) {
    for (size_t i = 0; i < buffer_count; i++)
        if (buffers[i].is.binding >= 0) bind(&buffers[i], 16, sets[0]);
    if (set_count > 1) bind(&watch, 8, sets[1]);
    submit();
}

const struct xrun_call xrun_calls[] = {{ANY_CALL, dispatch}, {0}};

int main(int argc, char **argv) {
    int status = 0;
    choose_device(create_instance());
    if (argc == 1) {
        describe_device();
    } else {
        create_device();
        create_layout();
        create_pipeline();
        warm_up();
        status = run_cases(argc, argv);
    }
    fflush(NULL);
    _exit(status); /* the destructors of drivers and layers do not expect a device that is still open */
}
