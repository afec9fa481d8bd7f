<?xml version='1.0' encoding='utf-8'?>
<annotation>
	<filename>simulated_00009.png</filename>
	<size>
		<width>128</width>
		<height>128</height>
	</size>
</annotation>
